"""Times builds of a model in turns with ONNX Runtime: race.py MODEL THREADS LIBRARY...

Prints, for each library, its milliseconds, its time over ONNX Runtime's and its conversions.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tvm
from tvm.contrib import graph_executor

_TURNS, _RUNS = 15, 3


def _seconds(run: Callable[[], Any]) -> float:
    run()  # the last build has left its own weights in the caches
    start = time.perf_counter()
    for _ in range(_RUNS):
        run()
    return (time.perf_counter() - start) / _RUNS


def session_of(model: str, threads: int, profile: str = "") -> tuple[Any, dict[str, Any]]:
    """With random inputs."""
    options, random = onnxruntime.SessionOptions(), np.random.default_rng(0)
    options.intra_op_num_threads = threads
    options.enable_profiling, options.profile_file_prefix = bool(profile), profile
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return session, {i.name: random.standard_normal(i.shape, "f4") for i in session.get_inputs()}


def main(model: str, threads: str, *libraries: str) -> None:
    os.environ["TVM_NUM_THREADS"] = threads
    session, inputs = session_of(model, int(threads))
    expected = session.run(None, inputs)[0]
    runs, conversions = {"onnxruntime": lambda: session.run(None, inputs)}, {}
    for library in libraries:
        graph = Path(f"{library}.json").read_text()
        executor = graph_executor.create(graph, tvm.runtime.load_module(library), tvm.cpu())
        executor.load_params(Path(f"{library}.params").read_bytes())
        executor.run(**inputs)
        if np.abs(executor.get_output(0).numpy() - expected).max() > 1e-3 * np.abs(expected).max():
            sys.exit(f"{library} does not agree with ONNX Runtime.")
        runs[library], nodes = executor.run, json.loads(graph)["nodes"]
        conversions[library] = sum("layout_transform" in node["name"] for node in nodes)

    def lap() -> list[float]:
        times = []
        for name, run in runs.items():
            times.append(_seconds(run))
            if threads != "1" and name in ("onnxruntime", libraries[-1]):
                time.sleep(0.2)  # until its threads have stopped spinning
        return times

    laps = np.array([lap() for _ in range(_TURNS)])
    figures = {
        name: {
            "ms": np.median(times) * 1e3,
            "ratio": np.median(times / laps[:, 0]),
            "conversions": conversions.get(name),
        }
        for name, times in zip(runs, laps.T, strict=True)
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
