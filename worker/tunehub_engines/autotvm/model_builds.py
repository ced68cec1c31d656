"""One build of a whole model, with what it looked up and the kernels that it runs."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from typing import Any

import numpy as np
import tvm
from tvm import autotvm, relay
from tvm.contrib import graph_executor

from tunehub_engines import linking, reference
from tunehub_engines.autotvm import llvm_faults, templates
from tunehub_engines.protocol import Json


class _Watch(templates.Watch):
    """Also notes which workload each compiled function is built around."""

    def __init__(self, target: Any) -> None:
        super().__init__()
        self._kind, self._seen = target.kind.name, 0
        self.workload_of: dict[str, Any] = {}

    def query(self, target: Any, workload: Any) -> Any:
        # A GPU build folds its constants on the host.
        if target.kind.name != self._kind:
            return self._old_ctx.query(target, workload)
        return super().query(target, workload)

    def pass_context(self, settings: Json) -> Any:
        def lowered(function: Any, *_: Any) -> Any:
            if self.used[self._seen :]:
                self.workload_of[str(function.attrs["global_symbol"])] = self.used[-1][0]
            self._seen = len(self.used)
            return function

        def before_pass(_: Any, __: Any, info: Any) -> None:
            # What was looked up until now served to choose layouts, and is no function's own.
            if info.name == "FuseOps":
                self._seen = len(self.used)

        instrument = tvm.instrument.pass_instrument(type("", (), {"run_before_pass": before_pass}))
        note = tvm.tir.transform.prim_func_pass(lowered, opt_level=0)
        config = {"tir.add_lower_pass": [(3, note)], **settings}
        return tvm.transform.PassContext(opt_level=3, config=config, instruments=[instrument()])


class Build:
    def __init__(self, module: Any, target: str, log: str, path: str) -> None:
        tvm_target = tvm.target.Target(target)
        records = [autotvm.record.decode(line) for line in log.splitlines()]

        def build(settings: Json) -> Any:
            history = autotvm.apply_history_best(records) if records else contextlib.nullcontext()
            with history, _Watch(tvm_target) as self.watch, self.watch.pass_context(settings):
                return relay.build(module, tvm_target)

        self._factory = llvm_faults.built(build)
        linking.export(self._factory.get_lib(), path)
        self._library = tvm.runtime.load_module(path)
        self._graph = json.loads(self._factory.get_graph_json())
        self._steps = [node for node in self._graph["nodes"] if node["op"] != "null"]

    @property
    def dtypes(self) -> list[str]:
        return list(self._graph["attrs"]["dltype"][1])

    @property
    def layout_changes(self) -> int:
        return sum("layout_transform" in step["attrs"]["func_name"] for step in self._steps)

    def start(self, device: Any, inputs: dict[str, reference.Array]) -> Any:
        executor = graph_executor.create(self._factory.get_graph_json(), self._library, device)
        executor.set_input(**self._factory.get_params())
        for name, values in inputs.items():
            if executor.get_input_index(name) >= 0:  # an input that nothing reads is left out
                executor.set_input(name, values)
        executor.run()
        return executor

    def seconds_by_workload(self, device: Any, ms: int) -> dict[Any, float]:
        """What each workload takes of one run, with all its calls and what is fused to it."""
        graph, totals = self._graph, dict.fromkeys((w for w, _ in self.watch.used), 0.0)
        first, shapes, dtypes = graph["node_row_ptr"], graph["attrs"]["shape"][1], self.dtypes
        calls = Counter(step["attrs"]["func_name"] for step in self._steps)
        for number, node in enumerate(graph["nodes"]):
            name = node.get("attrs", {}).get("func_name")
            if name in self.watch.workload_of and name in calls:
                tensors = [first[source] + output for source, output, _ in node["inputs"]]
                tensors += range(first[number], first[number + 1])
                arrays = [tvm.nd.array(np.ones(shapes[n], dtypes[n]), device) for n in tensors]
                timed = self._library.time_evaluator(name, device, 1, 5, ms)(*arrays)
                totals[self.watch.workload_of[name]] += min(timed.results) * calls.pop(name)
        return totals
