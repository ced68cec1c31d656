"""A model's build that runs on a board. Its methods take the board's runner for the device."""

from __future__ import annotations

from typing import Any

from tunehub_engines import programs
from tunehub_engines.autotvm.kernel_times import calls_of
from tunehub_engines.autotvm.model_builds import Build, Running
from tunehub_engines.protocol import Step, Tensor
from tunehub_engines.reference import Array
from tunehub_engines.runners.remote.runner import Module, RemoteRunner
from tunehub_engines.runners.remote.timing import RemoteTimer


class _RunningThere:
    def __init__(self, executor: Module, runner: RemoteRunner) -> None:
        self._executor, self._runner = executor, runner

    def outputs(self) -> list[Array]:
        get, count = self._executor["get_output"], self._executor["get_num_outputs"]()
        return list(self._runner.download_each([get(number) for number in range(count)]))

    def timer(self, ms: int) -> Any:
        return self._executor.time_evaluator("run", self._runner.device, 1, 1, ms)


class BoardBuild(Build):
    def start(self, device: RemoteRunner, inputs: dict[str, Array]) -> Running:
        place = device.device.device_type, device.device.device_id
        create, library = device.function("tvm.graph_executor.create"), device.load(self._path)
        executor = Module(device, create.start(self._factory.get_graph_json(), library, *place))
        values = {name: array.numpy() for name, array in self._factory.get_params().items()}
        values.update(inputs)
        get, nodes = executor["get_input"], self._graph["nodes"]
        arrays = {nodes[n]["name"]: get.start(k) for k, n in enumerate(self._graph["arg_nodes"])}
        for name, array in arrays.items():
            device.device.write(array.get().address, values[name])
        executor["run"]()
        return _RunningThere(executor, device)

    def _kernel_seconds(self, device: RemoteRunner, inputs: dict[str, Array]) -> list[float]:
        """Each is timed by itself, and so with a hot cache: a call's round trip would hide it."""
        shapes, dtypes = (self._graph["attrs"][name][1] for name in ("shape", "dltype"))
        tensors = [
            Tensor(name="", shape=shape, dtype=dtype) for shape, dtype in zip(shapes, dtypes)
        ]
        steps = [
            Step(function=name, tensors=entries, timed=True, factors=[])
            for name, entries in calls_of(self._graph)
        ]
        program = programs.of_steps(self._path, tensors, steps)
        return RemoteTimer(device, device.device.kind).each_step(program)
