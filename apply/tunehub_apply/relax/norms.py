"""The norms and softmax, in simple operators."""

from __future__ import annotations

import math
from typing import Callable, Sequence

from tvm.relax import op

from ..kernels.sizes import is_fixed
from .calls import Expr, are_floats, axes_of, number, reshape, shape_of
from .rewriting import Block


def on_axes(values: Expr, axes: Sequence[int], x: Expr) -> Expr:
    """Values that span these axes of `x`, with as many axes as `x`."""
    sizes = dict(zip(axes, shape_of(values)))
    return reshape(values, [sizes.get(axis, 1) for axis in range(x.ty.ndim)])


def variance(block: Block, x: Expr, axes: Sequence[int]) -> Expr:
    """Shares the mean with the rest of a norm, if the model has computed it already."""
    mean = next(
        (
            user
            for user, call in block.users_so_far(x, "mean")
            if call.attrs.keepdims and axes_of(call.attrs.axis, x.ty.ndim) == list(axes)
        ),
        op.mean(x, axes, keepdims=True),
    )
    centred = block.emit(x - mean)
    return op.mean(centred * centred, axes, keepdims=True)


def softmax(block: Block, x: Expr, axis: int, is_log: bool = False) -> Expr:
    lowered = block.emit(x - op.max(x, [axis], keepdims=True))
    powers = block.emit(op.exp(lowered))
    total = op.sum(powers, [axis], keepdims=True)
    return lowered - op.log(total) if is_log else powers * (number(1) / total)


def batch_norm(block: Block, call: Expr) -> Expr:
    attrs, (x, gamma, beta, mean, spread) = call.attrs, call.args
    if attrs.training:
        return None
    scale = op.rsqrt(spread + number(attrs.epsilon))
    scale = block.emit(scale * gamma if attrs.scale else scale)
    shift = block.emit(beta - mean * scale if attrs.center else op.negative(mean * scale))
    axes = axes_of([attrs.axis], x.ty.ndim)
    return x * on_axes(scale, axes, x) + on_axes(shift, axes, x)


def _over_root_mean_square(x: Expr, axes: Sequence[int], epsilon: float) -> Expr:
    return x * op.rsqrt(op.mean(x * x, axes, keepdims=True) + number(epsilon))


def _standardized(block: Block, x: Expr, axes: Sequence[int], epsilon: float) -> Expr:
    return _over_root_mean_square(block.emit(x - op.mean(x, axes, keepdims=True)), axes, epsilon)


def _scaled(normal: Expr, call: Expr, axes: Sequence[int]) -> Expr:
    # TVM applies both whatever the attributes `scale` and `center` say.
    x, gamma, beta = call.args
    return normal * on_axes(gamma, axes, x) + on_axes(beta, axes, x)


def _layer_norm(block: Block, call: Expr, x: Expr) -> Expr:
    axes = axes_of(call.attrs.axes, x.ty.ndim)
    if not are_floats(*call.args) or axes != sorted(axes):
        return None
    return _scaled(_standardized(block, x, axes, call.attrs.epsilon), call, axes)


def _rms_norm(block: Block, call: Expr, x: Expr) -> Expr:
    axes = axes_of(call.attrs.axes, x.ty.ndim)
    if not are_floats(*call.args) or axes != sorted(axes):
        return None
    return _over_root_mean_square(x, axes, call.attrs.epsilon) * on_axes(call.args[1], axes, x)


def _instance_norm(block: Block, call: Expr, x: Expr) -> Expr:
    if not are_floats(*call.args):
        return None
    normal = _standardized(block, x, axes_of(call.attrs.axes, x.ty.ndim), call.attrs.epsilon)
    return _scaled(normal, call, axes_of([call.attrs.channel_axis], x.ty.ndim))


def _group_norm(block: Block, call: Expr, x: Expr) -> Expr:
    shape, attrs = shape_of(x), call.attrs
    (channel,) = axes_of([attrs.channel_axis], len(shape))
    if not are_floats(*call.args) or not is_fixed(shape[channel]):
        return None
    axes, groups = axes_of(attrs.axes, len(shape)), int(attrs.num_groups)
    centred = block.emit(x - group_mean(block, x, channel, axes, groups))
    spread = group_mean(block, block.emit(centred * centred), channel, axes, groups)
    # Centred once more, so that each use fuses with its own kernel and nothing is stored.
    normal = (x - block.definition(centred).args[1]) * op.rsqrt(spread + number(attrs.epsilon))
    return _scaled(normal, call, [channel])


def group_mean(block: Block, x: Expr, channel: int, axes: Sequence[int], groups: int) -> Expr:
    """For each channel, its group's mean. Each channel's own comes first, as suits any layout."""
    means = block.emit(op.mean(x, axes, keepdims=True))
    shape = shape_of(means)
    grouped = [math.prod(shape[:channel]) * groups, shape[channel] // groups]
    grouped.append(math.prod(shape[channel + 1 :]))
    of_groups = op.mean(reshape(means, grouped), [1], keepdims=True)
    return block.emit(reshape(block.emit(op.broadcast_to(of_groups, grouped)), shape))


NORMS: dict[str, Callable[[Block, Expr, Expr], Expr]] = {
    "nn.layer_norm": _layer_norm,
    "nn.rms_norm": _rms_norm,
    "nn.instance_norm": _instance_norm,
    "nn.group_norm": _group_norm,
}
