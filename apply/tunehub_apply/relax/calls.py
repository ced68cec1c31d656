"""Reading and making Relax calls."""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np
import tvm
from tvm import relax

from ..kernels.sizes import Size, expression, same, same_shape, size_of

Expr = Any


def name_of(value: Expr) -> str:
    """The operator that it calls, such as "add" or "nn.conv2d". Empty if it is no such call."""
    if isinstance(value, relax.Call) and isinstance(value.op, tvm.ir.Op):
        return str(value.op.name).partition(".")[2]
    return ""


def shape_of(value: Expr) -> Any:
    """A tensor's sizes. None if they are unknown, or if it is empty or placed on a device."""
    kind = value.ty
    if not isinstance(kind, relax.TensorType) or not isinstance(kind.shape, relax.ShapeExpr):
        return None
    shape = [size_of(size) for size in kind.shape.values]
    is_empty = any(isinstance(size, int) and size == 0 for size in shape)
    return None if is_empty or kind.vdevice is not None else shape


def are_floats(*values: Expr) -> bool:
    """Whether the kernels can hold all of these."""
    return all(shape_of(value) is not None and value.ty.dtype == "float32" for value in values)


def ints(values: Sequence[Any]) -> list[int]:
    return [int(value) for value in values]


def axes_of(axes: Sequence[Any] | None, rank: int) -> list[int]:
    """Counted from the front. None means all."""
    return list(range(rank)) if axes is None else [int(axis) % rank for axis in axes]


def order_of(permute: Expr) -> list[int]:
    rank = permute.args[0].ty.ndim
    return axes_of(range(rank)[::-1] if permute.attrs.axes is None else permute.attrs.axes, rank)


def inverse(order: Sequence[int]) -> list[int]:
    return [list(order).index(axis) for axis in range(len(order))]


def real_axes(shape: Sequence[Size], axes: Sequence[int]) -> list[int]:
    """Those that hold more than one element."""
    return [axis for axis in axes if not same(shape[axis], 1)]


def number(value: float) -> Expr:
    return relax.const(np.float32(value), "float32")


def reshape(value: Expr, shape: Sequence[Size]) -> Expr:
    if isinstance(value.ty, relax.TensorType) and same_shape(shape_of(value), shape):
        return value
    return relax.op.reshape(value, relax.ShapeExpr([expression(size) for size in shape]))


def changed(call: Expr, arguments: Sequence[Expr], **attributes: Any) -> Expr:
    """The same operator on other arguments, with some other attributes."""
    attrs = call.attrs
    if attributes:
        kind = type(attrs).__tvm_ffi_type_info__
        fields = {field.name: getattr(attrs, field.name) for field in kind.fields}
        attrs = tvm.ir.make_node(kind.type_key, **{**fields, **attributes})
    return relax.Call(call.op, list(arguments), attrs)
