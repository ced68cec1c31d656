"""Builds a model for this CPU, and times it in turns with ONNX Runtime: race.py MODEL

Prints the milliseconds of both, on one thread, and the median of the turns' ratios.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from tunehub_apply.relax import optimize

_TURNS, _RUNS = 15, 3


def _milliseconds(run: Callable[[], Any]) -> float:
    run()  # the other has left its own weights in the caches
    start = time.perf_counter()
    for _ in range(_RUNS):
        run()
    return (time.perf_counter() - start) / _RUNS * 1e3


def _random_inputs(session: Any) -> dict[str, Any]:
    """Zeros and ones are valid as token ids and as masks."""
    random = np.random.default_rng(0)
    return {
        each.name: random.integers(2, size=each.shape)
        if "int64" in each.type
        else random.standard_normal(each.shape, "f4")
        for each in session.get_inputs()
    }


def main(model: str) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    module, _ = optimize(from_onnx(onnx.load(model)), target)
    ours = relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())["main"]
    inputs = _random_inputs(session)
    tensors = [tvm.runtime.tensor(values) for values in inputs.values()]
    expected, output = session.run(None, inputs)[0], ours(*tensors)
    output = (output if hasattr(output, "numpy") else output[0]).numpy()
    if not np.abs(output - expected).max() <= 1e-4 * np.abs(expected).max():
        sys.exit(f"The build of {model} does not agree with ONNX Runtime.")
    runs = (lambda: session.run(None, inputs), lambda: ours(*tensors))
    laps = np.array([[_milliseconds(run) for run in runs] for _ in range(_TURNS)])
    print(json.dumps([*np.median(laps, axis=0), np.median(laps[:, 1] / laps[:, 0])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
