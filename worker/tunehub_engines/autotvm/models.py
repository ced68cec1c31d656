"""Builds a whole model as its user will: to learn its workloads, and to check a log with it."""

from __future__ import annotations

from typing import Any

import numpy as np
import tvm
from tvm import relay

from tunehub_engines import comparison, reference
from tunehub_engines.autotvm import onnx_import
from tunehub_engines.autotvm.model_builds import Build
from tunehub_engines.protocol import Json, Refusal, Setup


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
    build = Build(_read(path, shapes), target, "", f"{path}.so")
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
    tuned = Build(module, target, log, f"{path}.tuned.so")
    untuned = Build(module, target, "", f"{path}.untuned.so")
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
