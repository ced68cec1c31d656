"""The three linear maps of Winograd's convolution, for a window of 3 taps.

Convolving multiplies two polynomials. So evaluate both at a few points, multiply the values, and
interpolate: `size` outputs then take `size + 2` products where they took `3 * size`.
"""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np

from .code import Code
from .memory import Value
from .sizes import Size

_POINTS = (0, 1, -1, 2, -2)
"""The point at infinity follows the last one that is used."""


class Transforms:
    def __init__(self, size: int) -> None:
        points = _POINTS[: size + 1]
        others = [[other for other in points if other != point] for point in points]
        scales = [np.prod(np.subtract(point, rest)) for point, rest in zip(points, others)]
        self.side = size + 2
        self.input = np.array(
            [*([*np.poly(rest)[::-1], 0] for rest in others), np.poly(points)[::-1]]
        )
        self.weight = _powers(points, 3) / np.array([*scales, 1])[:, None]
        self.output = _powers(points, size).T

    def of_weights(self, weights: Any) -> Any:
        """From OIHW to (place in the patch, channel, filter)."""
        filters, channels = weights.shape[:2]
        taps = weights.transpose(2, 3, 1, 0).reshape(9, -1).astype("float64")
        return (np.kron(self.weight, self.weight) @ taps).reshape(-1, channels, filters)


def _powers(points: Sequence[int], count: int) -> Any:
    return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])


def transform(
    code: Code,
    matrix: Any,
    lanes: int,
    load: Callable[[int, Size], Value],
    store: Callable[[Size, int, Value], None],
) -> None:
    """Multiplies a square of vectors by the matrix on the left, and its transpose on the right."""
    height, side = matrix.shape
    half = code.scratch(height * side * lanes)
    with code.loop(side) as x:
        column = [code.let(load(y, x)) for y in range(side)]
        for y, value in enumerate(_times(matrix, column)):
            code.store(half, (y * side + x) * lanes, value)
    with code.loop(height) as y:
        row = [code.let(half.load((y * side + x) * lanes, lanes)) for x in range(side)]
        for x, value in enumerate(_times(matrix, row)):
            store(y, x, value)


def _times(matrix: Any, values: Sequence[Value]) -> list[Value]:
    results = []
    for factors in matrix:
        # Starting from a factor of 1 saves a multiplication: the others are fused with their sums.
        terms = sorted(zip(factors.tolist(), values), key=lambda term: term[0] != 1)
        (factor, total), *rest = [term for term in terms if term[0]]
        total = total if factor == 1 else total * float(factor)
        for factor, value in rest:
            total = total + value if factor == 1 else value * float(factor) + total
        results.append(total)
    return results
