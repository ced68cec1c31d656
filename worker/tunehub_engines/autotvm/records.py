"""Builds a record the way its user will: from a log, through Relay, with a constant weight."""

from __future__ import annotations

import contextlib
import json
from typing import Any

import numpy as np
import tvm
from tvm import te

from tunehub_apply.relay import llvm_fixes, recipe
from tunehub_engines import linking, programs, reference
from tunehub_engines.autotvm import candidates, functions, templates
from tunehub_engines.programs import Example
from tunehub_engines.protocol import Json, Program, Refusal, Step, Tensor
from tunehub_engines.runners.checks import RESHAPE

_FUNCTION = "template"


def _read_graph(graph: Json) -> tuple[list[Tensor], list[Step]]:
    shapes, dtypes = graph["attrs"]["shape"][1], graph["attrs"]["dltype"][1]
    tensors, steps = [], []
    from_inputs: set[int] = set()
    for number, node in enumerate(graph["nodes"]):
        tensors.append(Tensor(name=node["name"], shape=shapes[number], dtype=dtypes[number]))
        inputs = [source[0] for source in node["inputs"]]
        if node["name"] in ("data", "weight") or from_inputs.intersection(inputs):
            from_inputs.add(number)
        if node["op"] != "null":
            function = node["attrs"]["func_name"]
            # In a model the bias is a constant too, and layouts change only between layers.
            is_work = "fused_layout_transform" not in function and function != RESHAPE
            timed = is_work and number in from_inputs
            steps.append(
                Step(function=function, tensors=[*inputs, number], timed=timed, factors=[])
            )
    return tensors, steps


def _build_for_folding(module: Any, target: Any, _host: Any = None) -> Any:
    """Relay compiles a kernel to pack the weight, and runs it once. It need not be fast."""
    with tvm.transform.PassContext(config={**candidates.UNCHECKED, **recipe.NO_CSE}):
        return tvm.build(module, target=tvm.target.Target({**target.export(), "opt-level": 1}))


def _build_through_relay(
    operator: Json, target: Any, fused: bool, path: str, settings: Json
) -> Program:
    module = (functions.fused if fused else functions.bare)(operator)
    # Relay folds winograd's transform of a constant weight. For a variable it has no GPU schedule.
    # In a batch_matmul, as attention has it, both factors are variables.
    params = {}
    if operator["op"] != "batch_matmul":
        (weight,) = (v for v in module["main"].params if v.name_hint == "weight")
        values = reference.random_inputs(operator)["weight"]
        params["weight"] = values.reshape(weight.type_annotation.concrete_shape)
    tvm.register_func("relay.backend.build", _build_for_folding, override=True)
    built = recipe.build(module, target, params, settings)
    linking.export(built.get_lib(), path)
    program = programs.of_steps(path, *_read_graph(json.loads(built.get_graph_json())))
    program["constants"] = constants = f"{path}.npz"
    np.savez(constants, **{name: array.numpy() for name, array in built.get_params().items()})
    return program


def _build_template(operator: Json, target: Any, path: str, settings: Json) -> Program:
    with target, tvm.transform.PassContext(config=settings):
        schedule, arguments = templates.instantiate(operator["key"])
        linking.export(tvm.build(schedule, arguments, target=target, name=_FUNCTION), path)
    return programs.of_function(path, _FUNCTION, templates.signature(arguments), factors=[])


def _example(operator: Json, target: Any, fused: bool) -> Example:
    if programs.has_reference(operator):
        return Example.from_reference(operator, fused)
    # All that is known of it is the template's own formula, which checks the schedule alone.
    with target:
        _, arguments = templates.instantiate(operator["key"])
    with tvm.transform.PassContext(config=recipe.NO_CSE):
        plain = tvm.build(te.create_schedule(arguments[-1].op), arguments, target="llvm")
    *signature, output = templates.signature(arguments)
    random, result = np.random.default_rng(0), tvm.nd.empty(*output)
    inputs = [reference.random_values(random, *tensor) for tensor in signature]
    plain(*map(tvm.nd.array, inputs), result)
    return Example.from_formula(inputs, [result.numpy()])


def _log_of(key: Json, config: Json, target: str) -> str:
    line = {
        "input": [target, key[0], key[1:], {}],
        "config": {"index": -1, "code_hash": None, "entity": config},
        "result": [[1], 0, 0, 0],
        "version": 0.2,
    }
    return json.dumps(line)


def build(operator: Json, key: Json, config: Json, target: str, fused: bool, path: str) -> Program:
    """Build with a log of this one record, or with none. Refuses if TVM does not take it."""
    tvm_target = tvm.target.Target(target)
    context = recipe.history_of(_log_of(key, config, target)) if key else contextlib.nullcontext()

    def build_with(settings: Json) -> Program:
        if programs.has_reference(operator):
            return _build_through_relay(operator, tvm_target, fused, path, settings)
        return _build_template(operator, tvm_target, path, settings)

    with context as history, templates.Watch() as watch:
        # A record is shared, so it must build with no setting. The untuned baseline need not.
        program = build_with({}) if key else llvm_fixes.built(build_with)
    if history:
        record, _ = next(iter(history.best_by_targetkey.values()))
        ignored = [workload[0] for workload, config in watch.used if config is not record.config]
        if ignored or not watch.used:
            raise Refusal(f"TVM did not pick the record, and fell back for {set(ignored) or 'it'}")
    program["example"] = programs.shared_example(
        path, fused, lambda: _example(operator, tvm_target, fused)
    )
    return program
