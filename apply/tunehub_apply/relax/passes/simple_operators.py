"""Spells activations, norms and softmax out in a few simple operators.

Many exports spell them out already. The kernels fuse simple operators in any arrangement, so both
forms end as the same code, and nothing has to recognise each exporter's way to write a norm.
"""

from __future__ import annotations

import math
from typing import Any, Callable, Sequence

from tvm import relax, tirx
from tvm.relax import op

from ...kernels.sizes import is_fixed, same
from ..build import Build
from ..calls import Expr, are_floats, axes_of, changed, name_of, number, reshape, shape_of
from ..norms import NORMS, batch_norm, on_axes, variance
from ..rewriting import Block, Module, rewrite_values


def to_simple_operators(module: Module, build: Build) -> Module:
    return rewrite_values(module, _simplify)


def _simplify(block: Block, value: Expr) -> Expr:
    if isinstance(value, relax.TupleGetItem):
        call = block.made_by(value.tuple_value, "nn.batch_norm", "nn.dropout")
        if call is None or value.index != 0 or not are_floats(*call.args):
            return None
        return call.args[0] if name_of(call) == "nn.dropout" else batch_norm(block, call)
    rule = _RULES.get(name_of(value))
    if rule is None or not are_floats(value, value.args[0]):
        return None
    return rule(block, value, value.args[0])


def _clamp(x: Expr, low: float, high: float) -> Expr:
    return op.maximum(op.minimum(x, number(high)), number(low))


def _clip(block: Block, call: Expr, x: Expr) -> Expr:
    if not all(isinstance(bound, (tirx.IntImm, tirx.FloatImm)) for bound in call.args[1:]):
        return None
    return _clamp(x, call.args[1].value, call.args[2].value)


def _leaky(x: Expr, slope: Expr) -> Expr:
    return op.minimum(x, number(0)) * slope + op.maximum(x, number(0))


def _prelu(block: Block, call: Expr, x: Expr) -> Expr:
    axes = axes_of([call.attrs.axis], x.ty.ndim)
    return _leaky(x, on_axes(call.args[1], axes, x)) if are_floats(call.args[1]) else None


def _gelu(block: Block, call: Expr, x: Expr) -> Expr:
    return x * (op.erf(x * number(0.5**0.5)) * number(0.5) + number(0.5))


def _gelu_tanh(block: Block, call: Expr, x: Expr) -> Expr:
    inner = x * number(math.sqrt(2 / math.pi)) * (x * x * number(0.044715) + number(1))
    return x * (op.tanh(inner) * number(0.5) + number(0.5))


def _power(block: Block, call: Expr, x: Expr) -> Expr:
    exponent = block.constant(call.args[1])
    if exponent is None or exponent.size != 1 or exponent.ndim > x.ty.ndim:
        return None
    return {1: x, 2: x * x, 3: x * x * x}.get(exponent.item())


def _softmax(block: Block, call: Expr, x: Expr) -> Expr:
    axes = [int(call.attrs.axis)]
    lowered = block.emit(x - op.max(x, axes, keepdims=True))
    powers = block.emit(op.exp(lowered))
    total = op.sum(powers, axes, keepdims=True)
    if name_of(call) == "nn.log_softmax":
        return lowered - op.log(total)
    return powers * (number(1) / total)


def _reduce(block: Block, call: Expr, x: Expr) -> Expr:
    """The kernels keep the axes that they reduce."""
    if x.ty.ndim == 0:
        return None
    axes = axes_of(call.attrs.axis, x.ty.ndim)
    if name_of(call) == "variance":
        kept = variance(block, x, axes)
    elif call.attrs.keepdims:
        return None
    else:
        kept = changed(call, [x], keepdims=True)
    return reshape(block.emit(kept), shape_of(call))


def _adaptive_pool(block: Block, call: Expr, x: Expr) -> Expr:
    layout, before, after = str(call.attrs.layout), shape_of(x), shape_of(call)
    if layout != call.attrs.out_layout or not layout.isupper():
        return None
    axes = [layout.index(axis) for axis in "DHW" if axis in layout]
    if all(is_fixed(after[axis]) and after[axis] == 1 for axis in axes):
        return op.mean(x, axes, keepdims=True)
    if len(axes) == 2 and all(is_fixed(before[n]) and before[n] % after[n] == 0 for n in axes):
        window = [before[axis] // after[axis] for axis in axes]
        return op.nn.avg_pool2d(x, window, window, layout=layout)
    return None


def _matmul(block: Block, call: Expr, x: Expr) -> Expr:
    """A vector becomes a matrix."""
    y = call.args[1]
    if not are_floats(y) or min(x.ty.ndim, y.ty.ndim) > 1:
        return None
    left = reshape(x, [1, *shape_of(x)]) if x.ty.ndim == 1 else x
    right = reshape(y, [*shape_of(y), 1]) if y.ty.ndim == 1 else y
    return reshape(block.emit(op.matmul(left, right)), shape_of(call))


def _reshape(block: Block, call: Expr, x: Expr) -> Expr:
    earlier = block.made_by(x, "reshape")
    if earlier is not None and are_floats(earlier.args[0]):
        x = earlier.args[0]
    return reshape(x, shape_of(call))


def _softmax_in_place(block: Block, call: Expr, x: Expr) -> Expr:
    """Before opset 13, ONNX flattens for a softmax, which would part it from its input."""
    flattened = block.made_by(x, "reshape")
    if flattened is not None and _keeps_last_axis(flattened, [call.attrs.axis]):
        source = flattened.args[0]
        result = _softmax(block, changed(call, [source], axis=-1), source)
        return reshape(block.emit(result), shape_of(call))
    return _softmax(block, call, x)


def _keeps_last_axis(flattened: Expr, axes: Sequence[Any]) -> bool:
    before, after = shape_of(flattened.args[0]), shape_of(flattened)
    return (
        bool(before)
        and axes_of(axes, len(after)) == [len(after) - 1]
        and same(before[-1], after[-1])
    )


_RULES: dict[str, Callable[[Block, Expr, Expr], Expr]] = {
    "nn.relu": lambda block, call, x: op.maximum(x, number(0)),
    "nn.relu6": lambda block, call, x: _clamp(x, 0, 6),
    "clip": _clip,
    "nn.leakyrelu": lambda block, call, x: _leaky(x, number(call.attrs.alpha)),
    "nn.prelu": _prelu,
    "nn.silu": lambda block, call, x: x * op.sigmoid(x),
    "nn.gelu": _gelu,
    "nn.gelu_tanh": _gelu_tanh,
    "square": lambda block, call, x: x * x,
    "power": _power,
    "nn.softmax": _softmax_in_place,
    "nn.log_softmax": _softmax_in_place,
    "matmul": _matmul,
    **NORMS,
    **dict.fromkeys(("sum", "mean", "max", "min", "variance"), _reduce),
    **{f"nn.adaptive_avg_pool{rank}d": _adaptive_pool for rank in (1, 2, 3)},
    **dict.fromkeys(("reshape", "expand_dims", "squeeze", "flatten", "nn.batch_flatten"), _reshape),
}
