"""A formula for each element. With a bare tensor as the formula, this copies or transposes it."""

from __future__ import annotations

import math
from typing import Sequence

from .code import Code
from .formula import Term, evaluate, terms_of
from .sizes import Size, ceil_div, same
from .tensor import Tensor

_COLUMNS = 4096
_GATHERED_COLUMNS = 32
"""Few enough that the lines which a row gathers from are still in the cache for the next row."""


def tensors_of(formula: Term) -> list[Tensor]:
    return [term for term in terms_of(formula) if isinstance(term, Tensor)]


def vector_axes(tensors: Sequence[Tensor], candidates: range) -> range:
    """The longest end of these axes that is one run, of any stride, in every tensor."""
    while any(len(tensor.merged(candidates)) > 1 for tensor in tensors):
        candidates = candidates[1:]
    return candidates


def stride_along(tensor: Tensor, axes: range) -> Size:
    return next((stride for _, stride in tensor.merged(axes)), 1)


def write_elementwise(code: Code, formula: Term, output: Tensor) -> None:
    shape, tensors = output.shape, [output, *tensors_of(formula)]
    inner = vector_axes(tensors, range(len(shape)))
    outer = range(len(shape) - len(inner))
    rows, columns = math.prod(shape[: len(outer)]), math.prod(shape[len(outer) :])
    strides = {tensor: stride_along(tensor, inner) for tensor in tensors}
    gathers = not all(same(stride, 0) or same(stride, 1) for stride in strides.values())
    size = _GATHERED_COLUMNS if gathers else _COLUMNS
    pieces = ceil_div(columns, size)

    def write_vector(row: Size, column: Size, lanes: int) -> None:
        places = {t: t.start + t.offset(row, outer) + column * strides[t] for t in tensors}
        value = evaluate(
            code, formula, lanes, lambda t: t.memory.load(places[t], lanes, strides[t]), {}
        )
        code.store(output.memory, places[output], value, strides[output])

    with code.parallel(rows * pieces, rows * columns) as task:
        if gathers:
            piece, row = code.unravel(task, [pieces, rows])
        else:
            row, piece = code.unravel(task, [rows, pieces])
        for count in code.piece(piece, columns, size):
            for column, lanes in code.vectors(count):
                write_vector(row, piece * size + column, lanes)
