"""Remembers which operators each of TVM's TIR functions was written for.

Scripts often turn their operators into loops before they build, as the pipelines "zero" and
"static_shape_tuning" do, and loops have no workload. So this watches TVM write and fuse them. A
function that anyone has scheduled or changed since is no longer the one that was seen, and so has
no origin. Neither has one with an open size.
"""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple, Sequence

import tvm
import tvm_ffi
from tvm import relax, tirx

Expr = Any
Module = Any


class _Step(NamedTuple):
    variable: Expr
    value: Expr
    function: Any = None
    """The TIR function that the value calls, if it does."""


class _Origin(NamedTuple):
    """What a TIR function computes, in Relax."""

    parameters: list[Expr]
    steps: list[_Step]
    result: Expr


_seen: dict[Any, _Origin] = {}


def _key(function: Any) -> Any:
    """Passes leave notes in the attributes, which do not change what the function computes."""
    for name in ("op_pattern", "global_symbol", "layout_free_buffers"):
        function = function.without_attr(name)
    return tvm_ffi.StructuralKey(function)


def _callee(module: Module, value: Expr) -> Any:
    is_call = isinstance(value, relax.Call) and value.op.same_as(tvm.ir.Op.get("relax.call_tir"))
    return module[value.args[0]] if is_call else None


def _bindings(function: Any) -> list[Any]:
    every = [binding for block in function.body.blocks for binding in block.bindings]
    return [binding for binding in every if isinstance(binding, relax.VarBinding)]


def _relax_functions(module: Module) -> dict[str, Any]:
    return {v.name_hint: f for v, f in module.functions_items() if isinstance(f, relax.Function)}


def _are_fixed_tensors(values: Sequence[Expr]) -> bool:
    return all(
        isinstance(value.ty, relax.TensorType) and not relax.analysis.tir_vars_in_type(value.ty)
        for value in values
    )


def _substitute(value: Expr, pairs: Sequence[tuple[Expr, Expr]]) -> Expr:
    for old, new in pairs:
        if value.same_as(old):
            return new
    if isinstance(value, relax.Call):
        arguments = [_substitute(argument, pairs) for argument in value.args]
        return relax.Call(value.op, arguments, value.attrs, value.ty_args)
    if isinstance(value, relax.Tuple):
        return relax.Tuple([_substitute(field, pairs) for field in value.fields])
    if isinstance(value, relax.TupleGetItem):
        return relax.TupleGetItem(_substitute(value.tuple_value, pairs), value.index)
    return value


def note_legalized(
    before: Module, after: Module, customize_legalize_map: Any = None, *_: Any, **__: Any
) -> None:
    """What the script legalizes in its own way is its own."""
    for name, function in _relax_functions(before).items():
        lowered = {binding.var: binding.value for binding in _bindings(after[name])}
        for binding in _bindings(function):
            call, written = binding.value, _callee(after, lowered.get(binding.var))
            if written is None or _callee(before, call) is not None:
                continue
            inputs = list(lowered[binding.var].args[1].fields)
            if call.op.name in (customize_legalize_map or ()) or not _are_fixed_tensors(inputs):
                continue
            parameters = [relax.Var("input", each.ty) for each in inputs]
            operator = _substitute(call, list(zip(inputs, parameters)))
            # Otherwise the function is only a part of the operator, or is given one tensor twice.
            if set(relax.analysis.free_vars(operator)) == set(parameters):
                steps = [_Step(binding.var, operator)]
                _seen[_key(written)] = _Origin(parameters, steps, binding.var)


def note_fused(before: Module, after: Module) -> None:
    for name, function in _relax_functions(before).items():
        is_fused = name in after and isinstance(after[name], tirx.PrimFunc)
        if is_fused and _are_fixed_tensors(function.params):
            steps = [_Step(b.var, b.value, _callee(before, b.value)) for b in _bindings(function)]
            _seen[_key(after[name])] = _Origin(list(function.params), steps, function.body.body)


def operators_in(function: Any) -> Iterator[tuple[Expr, Any]]:
    """The calls of operators that a TIR function was written for, each with its result's type."""
    origin = _seen.get(_key(function))
    for step in origin.steps if origin else []:
        if step.function is not None:
            yield from operators_in(step.function)
        elif isinstance(step.value, relax.Call):
            yield step.value, step.variable.ty


def _expand(block: Any, function: Any, call: Expr) -> Expr:
    """Emits what a call of the TIR function stands for, and gives its result. None if unknown."""
    origin, inputs = _seen.get(_key(function)), list(call.args[1].fields)
    if origin is None or len(inputs) != len(origin.parameters):
        return None
    if not tvm_ffi.structural_equal(origin.result.ty, call.ty_args[0]):
        return None
    pairs = list(zip(origin.parameters, inputs))
    for step in origin.steps:
        value = _substitute(step.value, pairs)
        if step.function is not None:
            expanded = _expand(block, step.function, value)
            value = _call_again(block, step.function, value) if expanded is None else expanded
        pairs.append((step.variable, block.emit(value)))
    return _substitute(origin.result, pairs)


def _call_again(block: Any, function: Any, call: Expr) -> Expr:
    """Fusing has taken the function out of the module."""
    callee = block.builder.add_func(function.without_attr("op_pattern"), call.args[0].name_hint)
    return relax.Call(call.op, [callee, *call.args[1:]], call.attrs, call.ty_args)


def restore_operators(module: Module) -> Module:
    """With operators again, in place of each call of a function that has an origin."""
    from ..relax.rewriting import rewrite_values

    def restore(block: Any, call: Expr) -> Expr:
        function = _callee(module, call)
        return None if function is None else _expand(block, function, call)

    functions = [f for _, f in module.functions_items() if isinstance(f, tirx.PrimFunc)]
    if not any(_key(function) in _seen for function in functions):
        return module
    return rewrite_values(relax.transform.ConvertToDataflow(min_size=1)(module), restore)
