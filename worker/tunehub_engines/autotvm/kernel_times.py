"""Times each kernel of a model in its place, so that it finds the caches as it does in a run."""

from __future__ import annotations

import math
import time
from typing import Any, Callable

import numpy as np
import tvm

from tunehub_engines import contention
from tunehub_engines.protocol import Json
from tunehub_engines.reference import Array
from tunehub_engines.runners.checks import RESHAPE

_MOST_RUNS, _ENOUGH_SECONDS = 9, 1
_SHORTEST_SECONDS = 1e-7


def _tensors(graph: Json, values: dict[str, Array], device: Any) -> list[Any]:
    """They share memory as the graph executor has them do."""
    attributes = graph["attrs"]
    places, shapes, dtypes = (attributes[name][1] for name in ("storage_id", "shape", "dltype"))
    sizes: dict[int, int] = {}
    for place, shape, dtype in zip(places, shapes, dtypes):
        size = math.prod(shape) * math.ceil(tvm.DataType(dtype).bits / 8)
        sizes[place] = max(sizes.get(place, 1), size)
    memory = {place: tvm.nd.array(np.zeros(size, "uint8"), device) for place, size in sizes.items()}
    tensors = [
        memory[p]._create_view(shape, dtype) for p, shape, dtype in zip(places, shapes, dtypes)
    ]
    for number in graph["arg_nodes"]:
        tensors[graph["node_row_ptr"][number]].copyfrom(values[graph["nodes"][number]["name"]])
    return tensors


def calls_of(graph: Json) -> list[tuple[str, list[int]]]:
    """The function of each call in one run, and the numbers of its tensors."""
    first, calls = graph["node_row_ptr"], []
    for number, node in enumerate(graph["nodes"]):
        if node["op"] != "null" and (name := node["attrs"]["func_name"]) != RESHAPE:
            inputs = [first[source] + output for source, output, _ in node["inputs"]]
            calls.append((name, [*inputs, *range(first[number], first[number + 1])]))
    return calls


class KernelTimer:
    def __init__(self, graph: Json, library: Any, values: dict[str, Array], device: Any) -> None:
        """`values` has the model's inputs and its weights."""
        tensors, calls = _tensors(graph, values, device), calls_of(graph)
        self._device, self.functions = device, [name for name, _ in calls]
        self._is_cpu = device.device_type == tvm.cpu().device_type
        self._calls = [(library[name], [tensors[n] for n in entries]) for name, entries in calls]
        nothing = tvm.get_global_func("testing.nop")
        empty_calls = [(nothing, arguments) for _, arguments in self._calls]
        self._overhead = np.min([self._lap(empty_calls) for _ in range(3)], axis=0)

    def _lap_by(self, clock: Callable[[], float], calls: list[tuple[Any, list[Any]]]) -> Array:
        marks = [clock()]
        for function, arguments in calls:
            function(*arguments)
            if not self._is_cpu:
                self._device.sync()
            marks.append(clock())
        return np.diff(marks)

    def _lap(self, calls: list[tuple[Any, list[Any]]]) -> Array:
        with contention.Watch() as watch:
            seconds = self._lap_by(time.perf_counter, calls)
        if not self._is_cpu or contention.is_harmless(watch.lost, seconds.sum()):
            return seconds
        with contention.on_one_core():
            return np.minimum(seconds, self._lap_by(time.thread_time, calls))

    def run(self) -> Array:
        """The seconds of each call, less what it takes Python to make one."""
        return np.maximum(self._lap(self._calls) - self._overhead, _SHORTEST_SECONDS)

    def seconds(self) -> list[float]:
        self.run()
        runs = [self.run()]
        while len(runs) < _MOST_RUNS and np.sum(runs) < _ENOUGH_SECONDS:
            runs.append(self.run())
        return [float(seconds) for seconds in np.median(runs, axis=0)]
