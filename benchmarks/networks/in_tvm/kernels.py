"""Times kernels in their places in a model: kernels.py MODEL TARGET LOG...

Prints the milliseconds of each kind of kernel in ONNX Runtime and with the first log, and those
of each operator with every log.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm
from race import session_of
from tvm import relay

from tunehub_engines.autotvm.model_builds import Build

_TURNS = 21


def _kind(name: str, weight: list[int]) -> str:
    if "conv" in name and len(weight) >= 4:
        is_depthwise = "depthwise" in name or weight[1] == 1 == len(weight) - 3
        return "depthwise" if is_depthwise else "{}x{} convolution".format(*weight[2:4])
    if "batch_matmul" in name or ("matmul" in name and len(weight) == 4):
        return "batch_matmul"
    return "dense" if any(word in name for word in ("dense", "matmul", "gemm")) else "other"


def _kinds_in_onnx_runtime(session: Any) -> Counter[str]:
    times: dict[tuple[str, str], list[float]] = {}
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["cat"] == "Node" and event["name"].endswith("kernel_time"):
            name, inputs = event["args"]["op_name"].lower(), event["args"]["input_type_shape"]
            # A matrix that it has packed ahead is no input any more.
            weight = next(iter(inputs[1].values())) if len(inputs) > 1 else []
            kind = "conversion" if name.startswith("reorder") else _kind(name, weight)
            times.setdefault((kind, event["name"]), []).append(event["dur"] / 1e3)
    kinds: Counter[str] = Counter()
    for (kind, _), runs in times.items():
        kinds[kind] += np.median(runs)
    return kinds


def main(model: str, target: str, *logs: str) -> None:
    module, _ = relay.frontend.from_onnx(onnx.load(model))
    with tempfile.TemporaryDirectory() as folder:
        session, inputs = session_of(model, 1, f"{folder}/profile")
        builds = [
            Build(module, target, Path(log).read_text(), f"{folder}/{number}.so")
            for number, log in enumerate(logs)
        ]
        timers, laps = [build.kernel_timer(tvm.cpu(), inputs) for build in builds], []
        for _ in range(_TURNS):
            # Each first run brings the weights into the caches, as far as they fit.
            laps.append([[timer.run(), timer.run()][1] for timer in timers])
            session.run(None, inputs)
            session.run(None, inputs)
        theirs = _kinds_in_onnx_runtime(session)
    ours: Counter[str] = Counter()
    operators: list[list[float]] = []
    for number, (build, timer) in enumerate(zip(builds, timers, strict=True)):
        times = np.median([lap[number] for lap in laps], axis=0) * 1e3
        keys = [build.watch.workload_of.get(function) for function in timer.functions]
        operators.append([[key, ms] for key, ms in zip(keys, times, strict=True) if key])
        for function, key, ms in (
            zip(timer.functions, keys, times, strict=True) if not number else []
        ):
            other = "conversion" if "layout_transform" in function else "other"
            ours[_kind(key[0], key[2][1]) if key else other] += ms
    print(json.dumps({"onnxruntime": theirs, "tunehub": ours, "operators": operators}))


if __name__ == "__main__":
    main(*sys.argv[1:])
