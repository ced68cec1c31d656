"""Reads [operator, key, target, configs] as JSON, and prints each config's seconds, or null.

The configs are built as candidates are, and then timed in turns, with no builder running.
"""

import json
import multiprocessing
import sys
import tempfile
from typing import Any

import numpy as np
import tvm

from tunehub_engines.autotvm import candidates, preparation

_TURNS = 3


def _build(*arguments: Any) -> Any:
    try:
        return candidates.build(*arguments)
    except Exception:  # Such a config is no example.
        return None


def _seconds(program: Any, buffers: dict[tuple[int, int], Any]) -> float:
    arrays = []
    for position, tensor in enumerate(program["tensors"]):
        size = int(np.prod(tensor["shape"]))
        if (position, size) not in buffers:
            buffers[position, size] = tvm.nd.array(np.ones(size, tensor["dtype"]))
        arrays.append(buffers[position, size]._create_view(tensor["shape"]))
    module, function = tvm.runtime.load_module(program["library"]), program["steps"][0]["function"]
    return float(module.time_evaluator(function, tvm.cpu(), 1, 2, 1)(*arrays).min)


def main(operator: Any, key: Any, target: str, configs: list[Any]) -> None:
    preparation.prepare()
    with tempfile.TemporaryDirectory() as folder:
        builds = [(operator, key, c, target, {}, f"{folder}/{n}.so") for n, c in enumerate(configs)]
        with multiprocessing.get_context("fork").Pool() as pool:
            programs = pool.starmap(_build, builds, chunksize=1)
        buffers: dict[tuple[int, int], Any] = {}
        turns = np.array([[_seconds(p, buffers) for p in programs if p] for _ in range(_TURNS)])
    # A slow spell of the machine scales a whole turn.
    typical = np.median(turns, axis=1, keepdims=True)
    seconds = iter(np.median(turns / typical, axis=0) * typical.min())
    print(json.dumps([program and next(seconds) for program in programs]))


if __name__ == "__main__":
    main(*json.load(sys.stdin))
