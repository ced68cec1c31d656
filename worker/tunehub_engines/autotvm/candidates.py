"""Builds one config of one template, as AutoTVM does while it tunes."""

from __future__ import annotations

from typing import Any

import tvm
from tvm import autotvm, te, topi
from tvm.autotvm.task.space import ConfigEntity
from tvm.autotvm.task.task import TASK_TABLE, deserialize_args

from tunehub_engines import linking, programs
from tunehub_engines.autotvm import templates
from tunehub_engines.protocol import Json, Program, Refusal

_FUNCTION = "candidate"
_AFTER_LOOPS_ARE_BOUND = 2
UNCHECKED = {"tir.disable_assert": True}
"""Checks of a kernel's arguments take a sixth of its build, and a timer's are right anyway."""


def _limit_check(limits: Json, exceeded: list[bool]) -> Any:
    def check(function: Any, *_: Any) -> Any:
        if not tvm.tir.analysis.verify_gpu_code(function, limits):
            exceeded.append(True)
            raise ValueError("beyond the device's limits")
        return function

    return tvm.tir.transform.prim_func_pass(check, opt_level=0)


def _skipped_stages(schedule: Any) -> list[Any]:
    """The packing that a template leaves out while it is tuned, as a model does that elsewhere."""
    return [
        stage.op
        for stage in schedule.stages
        for attributes in stage.iter_var_attrs.values()
        if any(key.value == "debug_skip_region" for key in attributes.pragma_keys)
        and stage.op.input_tensors
    ]


def _as_in_a_model(operator: Json, key: Json, target: Any) -> tuple[Any, list[Any]]:
    """A CPU's blocked convolution gets a bias and an activation, which change its best tiles."""
    is_blocked = operator["op"] == "conv2d" and "NCHWc." in key[0] and target.kind.name == "llvm"
    if not is_blocked:
        return templates.instantiate(key)
    template = TASK_TABLE[key[0]]
    sums = template.fcompute(*deserialize_args(templates.as_workload(key[1:])))
    bias = te.placeholder((1, sums.shape[1], 1, 1, sums.shape[4]), sums.dtype)
    output = topi.nn.relu(topi.add(sums, bias))
    return template.fschedule([output]), [*template._get_inputs(sums), bias, output]


def build(operator: Json, key: Json, config: Json, target: str, limits: Json, path: str) -> Program:
    entity = ConfigEntity.from_json_dict({"index": -1, "code_hash": None, "entity": config})
    tvm_target = tvm.target.Target(target)
    exceeded: list[bool] = []
    passes = [(_AFTER_LOOPS_ARE_BOUND, _limit_check(limits, exceeded))] if limits else []
    # Templates then take their weights ready packed, as they are in a compiled model.
    autotvm.GLOBAL_SCOPE.in_tuning = True
    with tvm_target, tvm.transform.PassContext(config={"tir.add_lower_pass": passes, **UNCHECKED}):
        with autotvm.task.ApplyConfig(entity):
            schedule, arguments = _as_in_a_model(operator, key, tvm_target)
        # As arguments these hold our values. A GPU would otherwise time whatever its memory held.
        skipped = _skipped_stages(schedule) if tvm_target.kind.name != "llvm" else []
        arguments = [*(op.output(0) for op in skipped), *arguments]
        if not entity.valid():
            raise Refusal(f"the template refuses this config: {'; '.join(entity.errors)}")
        try:
            module = tvm.build(schedule, arguments, target=tvm_target, name=_FUNCTION)
        except Exception:
            if exceeded:
                raise Refusal(
                    "it needs more threads or shared memory than the device has"
                ) from None
            raise
    linking.export(module, path)
    unread = {tensor for op in skipped for tensor in op.input_tensors}
    factors = [n for n, tensor in enumerate(arguments[:-1]) if tensor not in unread]
    known = factors if programs.has_reference(operator) else []
    return programs.of_function(path, _FUNCTION, templates.signature(arguments), known)
