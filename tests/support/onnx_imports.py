"""Compares the engine's ONNX import with TVM's own, in a toolchain: `onnx_imports.py FILE...`."""

import os
import sys
from pathlib import Path

import onnx
import tvm
from tvm import relay
from tvm.relay.frontend import onnx as frontend

from tunehub_engines import onnx_files
from tunehub_engines.autotvm import onnx_import
from tunehub_engines.protocol import Refusal

STOCK = frontend.GraphProto, frontend.fold_constant

for path in sys.argv[1:]:
    os.chdir(Path(path).parent)
    try:
        ours = onnx_import.read(onnx_files.parse(path), {})
    except Refusal as refusal:
        print(refusal)
        continue
    frontend.GraphProto, frontend.fold_constant = STOCK
    theirs, _ = relay.frontend.from_onnx(onnx.load(path))
    theirs = relay.transform.InferType()(theirs)
    print("same as TVM's" if tvm.ir.structural_equal(ours, theirs) else "different")
