"""Builds a model in plain TVM: build.py MODEL TARGET [LIBRARY [LOG]].

With no library it prints the untuned build's warnings.
"""

import contextlib
import json
import logging
import sys
from pathlib import Path

import onnx
import tvm
from tvm import autotvm, relay

from tunehub_engines import linking


def main(model: str, target: str, library: str = "", log: str = "") -> None:
    logging.basicConfig(stream=sys.stdout)
    logging.getLogger("autotvm").setLevel(logging.ERROR if library else logging.DEBUG)
    module, params = relay.frontend.from_onnx(onnx.load(model))
    context = autotvm.apply_history_best(log) if log else contextlib.nullcontext()
    with context, tvm.transform.PassContext(opt_level=3):
        built = relay.build(module, target, params=params)
    if library:
        linking.export(built.get_lib(), library)
        Path(f"{library}.json").write_text(built.get_graph_json())
        Path(f"{library}.params").write_bytes(relay.save_param_dict(built.get_params()))
        print(json.dumps(library))


if __name__ == "__main__":
    main(*sys.argv[1:])
