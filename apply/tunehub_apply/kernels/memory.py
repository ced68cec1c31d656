"""Vectors of floats, and the memory that they are loaded from."""

from __future__ import annotations

import math
from typing import Any, Sequence

from tvm import tirx

from .sizes import Size, expression, same

Value = Any
"""A TIR expression: a float32, or a vector of them."""


def lanes_of(value: Value) -> int:
    return int(value.ty.dtype.lanes)


def spread(value: Value | float, lanes: int) -> Value:
    """The value as a vector of so many lanes."""
    if isinstance(value, (int, float)):
        value = tirx.const(value, "float32")
    return value if lanes_of(value) == lanes else tirx.Broadcast(value, lanes)


def _declare(shape: Sequence[Size], name: str, scope: str = "") -> Any:
    extents = [expression(size) for size in shape]
    return tirx.decl_buffer(extents, "float32", name, scope=scope, layout=None)


class Memory:
    """A flat array of floats."""

    values: Any = None
    """A NumPy array, if the contents are known at build time."""

    def __init__(self, size: Size, name: str, scope: str = "") -> None:
        self.buffer = _declare([size], name, scope)
        self.size, self.used = size, False

    def load(self, start: Size, lanes: int = 1, step: Size = 1) -> Value:
        if same(step, 0):
            return spread(self.load(start), lanes)
        return tirx.BufferLoad(self.buffer, self.index(start, lanes, step))

    def index(self, start: Size, lanes: int, step: Size) -> list[Any]:
        self.used = True
        start = expression(start)
        return [start if lanes == 1 else tirx.Ramp(start, expression(step), lanes)]


class Argument(Memory):
    """Memory that the caller passes. `source` is how the caller knows it."""

    def __init__(self, shape: Sequence[Size], source: Any = None, values: Any = None) -> None:
        super().__init__(math.prod(shape), "flat")
        self.parameter = _declare(shape, "tensor")
        self.source = source
        self.values = values
