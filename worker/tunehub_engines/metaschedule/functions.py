"""The function that is tuned for an operator, as Relax would hand it to a database."""

from __future__ import annotations

from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.s_tir import meta_schedule as ms

from tunehub_engines import reference
from tunehub_engines.operators import forms_of
from tunehub_engines.protocol import Json, Refusal


def relax_weight(operator: Json, weight: reference.Array) -> reference.Array:
    return forms_of(operator).relax_weight(weight)


def _variable(name: str, shape: Any, dtype: str) -> Any:
    return relax.Var(name, relax.TensorType(tuple(shape), dtype))


def _product(operator: Json, data: Any, weight: Any) -> Any:
    # A cast that is spelt out would not be the same function to the database.
    out_dtype = None if operator["out_dtype"] == operator["dtype"] else operator["out_dtype"]
    return forms_of(operator).relax(data, weight, out_dtype)


def _epilogue(operator: Json, out: Any, bias: Any) -> Any:
    out, dtype = relax.op.add(out, bias), operator["out_dtype"]
    if "float" in dtype:
        return relax.op.nn.leakyrelu(out, reference.LEAK)
    return relax.op.clip(out, *reference.clip_range(dtype))


def _module(operator: Json, with_epilogue: bool) -> Any:
    if operator["op"] == "template":
        raise Refusal("It is a workload of an AutoTVM template. Send the model, or use AutoTVM.")
    weight_shape = relax_weight(operator, np.broadcast_to(0, operator["weight"])).shape
    inputs = [
        _variable("data", operator["input"], operator["dtype"]),
        _variable("weight", weight_shape, operator["weight_dtype"]),
    ]
    if with_epilogue:
        forms = forms_of(operator)
        shape = (forms.units, *[1] * (len(operator["input"]) - 1 - forms.channel_axis))
        inputs.append(_variable("bias", shape, operator["out_dtype"]))
    builder = relax.BlockBuilder()
    with builder.function("main", inputs):
        with builder.dataflow():
            out = builder.emit(_product(operator, *inputs[:2]))
            out = builder.emit_output(_epilogue(operator, out, inputs[2]) if with_epilogue else out)
        builder.emit_func_output(out)
    return builder.get()


def lowered(module: Any, target: Any) -> Any:
    """A Relax module as it is when `compile_relax` looks its functions up."""
    with target, tvm.transform.PassContext(opt_level=3):
        passes = [*relax.pipeline.library_dispatch_passes(target), relax.get_pipeline("zero")]
        return tvm.transform.Sequential(passes)(module)


def _only_function(module: Any, target: Any) -> Any:
    (task,) = ms.relax_integration.extract_tasks(lowered(module, target), target)
    return task.dispatched[0]


def bare(operator: Json, target: Any) -> Any:
    """What is tuned, as a module of one function. Its record is stored under this."""
    if operator["op"] == "kernel":
        return ms.database.Workload.from_json(operator["source"]).mod
    return _only_function(_module(operator, with_epilogue=False), target)


def fused(operator: Json, target: Any) -> Any:
    """The operator as models have it, and as `reference.expected_output` computes it."""
    if operator["op"] == "kernel":
        return bare(operator, target)
    return _only_function(_module(operator, with_epilogue=True), target)


def signature(module: Any) -> Json:
    arguments = ms.arg_info.ArgInfo.from_prim_func(module["main"])
    return [[[int(size) for size in a.shape], str(a.dtype)] for a in arguments]
