"""What the fork server does to TVM once, so that all its children benefit."""

from __future__ import annotations

import gc
import importlib.util
import sys

import tvm
from tvm import te

_INTRINSICS = "tvm.s_tir.tensor_intrin"


def skip_intrinsics() -> None:
    """TVM registers every target's tensor intrinsics before any search, which takes 40 seconds.

    Our sketches use none, so the package is left empty. Its modules can still be imported.
    """
    spec = importlib.util.find_spec(_INTRINSICS)
    assert spec is not None
    sys.modules.setdefault(_INTRINSICS, importlib.util.module_from_spec(spec))


def prepare() -> None:
    skip_intrinsics()
    # The first build sets up LLVM. Nothing is run, so no thread pool is there to break a fork.
    source = te.placeholder((16,))
    copy = te.compute(source.shape, lambda n: source[n])
    tvm.tirx.build(te.create_prim_func([source, copy]), target="llvm")
    gc.freeze()  # or each child's first collection copies every page that it shares with us
