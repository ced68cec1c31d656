"""Runs the lines that `tunehub tune` printed in an unchanged TVM: `printed_build.py MODEL...`.

Each MODEL is the user's own file, and the lines for it are in MODEL.py. For each this prints a JSON
line: how often TVM warned, and how far the build is from ONNX Runtime on that file.
"""

import json
import logging
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import tvm
from tvm.contrib import graph_executor

warnings = []
logger = logging.getLogger("autotvm")
logger.setLevel(logging.DEBUG)
logger.addFilter(lambda record: warnings.append(record) if "Cannot find" in record.msg else None)

for path in sys.argv[1:]:
    os.chdir(Path(path).parent)
    names = {}
    exec(Path(f"{path}.py").read_text(), names)
    random = np.random.default_rng(1)
    inputs = {
        variable.name_hint: random.uniform(-1, 1, variable.type_annotation.concrete_shape).astype(
            "f4"
        )
        for variable in names["mod"]["main"].params
    }
    built = graph_executor.GraphModule(names["lib"]["default"](tvm.cpu()))
    built.run(**inputs)
    expected = onnxruntime.InferenceSession(path).run(None, inputs)[0]
    error = np.abs(built.get_output(0).numpy() - expected).max() / np.abs(expected).max()
    print(json.dumps({"warnings": len(warnings), "error": float(error)}))
    warnings.clear()
