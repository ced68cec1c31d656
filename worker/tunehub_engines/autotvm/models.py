"""Builds a whole model as its user will: to learn its workloads, and to check a log with it."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from typing import Any

import numpy as np
import tvm
from tvm import autotvm, relay
from tvm.contrib import graph_executor

from tunehub_engines import comparison, linking, reference
from tunehub_engines.autotvm import onnx_import, templates
from tunehub_engines.protocol import Json, Refusal, Setup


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

    def pass_context(self) -> Any:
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
        return tvm.transform.PassContext(
            opt_level=3, config={"tir.add_lower_pass": [(3, note)]}, instruments=[instrument()]
        )


class _Build:
    def __init__(self, module: Any, target: str, log: str, path: str) -> None:
        tvm_target = tvm.target.Target(target)
        records = [autotvm.record.decode(line) for line in log.splitlines()]
        history = autotvm.apply_history_best(records) if records else contextlib.nullcontext()
        with history, _Watch(tvm_target) as self.watch, self.watch.pass_context():
            self._factory = relay.build(module, tvm_target)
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


def _read(path: str, shapes: Json) -> Any:
    module = relay.transform.InferType()(onnx_import.read(path, shapes))
    dynamic: set[str] = set()

    def visit(node: Any) -> None:
        if isinstance(node, relay.If):
            dynamic.add("If")
        elif isinstance(node, relay.Let):
            dynamic.add("Loop")
        elif isinstance(node, relay.Call) and relay.ty.is_dynamic(node.checked_type):
            fixed_inputs = not any(relay.ty.is_dynamic(a.checked_type) for a in node.args)
            if fixed_inputs and isinstance(node.op, tvm.ir.Op):
                dynamic.add(node.op.name)

    relay.analysis.post_order_visit(module["main"], visit)
    if dynamic:
        raise Refusal(
            f"The model's shapes or its path depend on its data, at {', '.join(sorted(dynamic))}, "
            "and relay.build takes only fixed ones. Cut that part off with "
            "onnx.utils.extract_model, or give TuneHub the output of your own build."
        )
    return module


def extract(setup: Setup, path: str, shapes: Json, target: str) -> Json:
    """Each workload for which an untuned build warns, and its seconds in one run of the model."""
    build = _Build(_read(path, shapes), target, "", f"{path}.so")
    device, ms = tvm.device(setup.kind, setup.index), 1 if setup.kind == "cpu" else 20
    try:
        seconds = build.seconds_by_workload(device, ms)
    except tvm.TVMError:
        # A GPU can refuse to launch a fallback, and then tuning is all the more needed.
        seconds = dict.fromkeys((workload for workload, _ in build.watch.used), 0.0)
    return [{"key": workload, "seconds": spent} for workload, spent in seconds.items()]


def check(setup: Setup, path: str, shapes: Json, target: str, log: str) -> Json:
    """Build with the log and without, and compare what the two compute and how long they take."""
    module, device = _read(path, shapes), tvm.device(setup.kind, setup.index)
    # With the log first, because TVM remembers the fallbacks that it has handed out.
    tuned = _Build(module, target, log, f"{path}.tuned.so")
    untuned = _Build(module, target, "", f"{path}.untuned.so")
    random, kinds = (
        np.random.default_rng(0),
        {v.name_hint: v.checked_type for v in module["main"].params},
    )
    inputs = {
        n: reference.harmless_values(random, k.concrete_shape, k.dtype) for n, k in kinds.items()
    }
    executors = untuned.start(device, inputs), tuned.start(device, inputs)
    half = any("float16" in dtype for dtype in untuned.dtypes)
    results = [[e.get_output(n).numpy() for n in range(e.get_num_outputs())] for e in executors]
    timers = [
        e.module.time_evaluator("run", device, 1, 1, comparison.turn_ms(setup.kind))
        for e in executors
    ]
    return {
        "warnings": len({workload for workload, config in tuned.watch.used if config.is_fallback}),
        "untuned_warnings": len({workload for workload, _ in untuned.watch.used}),
        "layout_changes": tuned.layout_changes,
        "untuned_layout_changes": untuned.layout_changes,
        **comparison.outputs(results[0], results[1], half),
        **comparison.race(*timers),
    }
