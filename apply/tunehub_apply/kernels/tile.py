"""The register tile: a few rows times a few vectors of a product, summed without leaving the core.

Every dense product and convolution spends its time here.
"""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Iterator, Sequence

from .code import Code
from .cpu import Cpu
from .memory import Memory, spread
from .sizes import Size, ceil_div
from .tensor import merge_axes

LINE = 16
"""The floats in a cache line."""
_MOST_ROWS = 12
"""Each row may need a register for its address."""


@dataclass(frozen=True)
class Prefetch:
    """While it sums, a tile asks for its share of the weights that the next tiles will need."""

    start: Size
    step: int
    """How many floats to advance for each term of the sum."""


def multiply(
    code: Code,
    left: Memory,
    rows: Sequence[Size],
    right: Memory,
    start: Size,
    width: int,
    depth: Sequence[Sequence[Size]],
    prefetch: Prefetch | None = None,
) -> Memory:
    """The sums of a tile, row by row.

    `rows` are where its rows start in `left`, and its `width` columns lie side by side from `start`
    in `right`. An axis of `depth` is an extent, a stride in `left` and a stride in `right`.
    """
    lanes = code.cpu.lanes
    vectors = [(column, min(lanes, width - column)) for column in range(0, width, lanes)]
    cells = [(row, column, count) for row in range(len(rows)) for column, count in vectors]
    if len(rows) < len(vectors):  # What the inner loop reads stays in registers: make it the fewer.
        cells.sort(key=lambda cell: cell[1])
    sums = code.local(len(rows) * width)
    for row, column, count in cells:
        code.store(sums, row * width + column, spread(0.0, count))

    with ExitStack() as loops:
        in_left, in_right, term = 0, start, 0
        for extent, left_stride, right_stride in merge_axes(depth):
            index = loops.enter_context(code.loop(extent))
            in_left, in_right = in_left + index * left_stride, in_right + index * right_stride
            term = term * extent + index
        if prefetch:
            for line in range(0, prefetch.step, LINE):
                code.prefetch(right, prefetch.start + term * prefetch.step + line)
        factors, weights = {}, {}
        for row, column, count in cells:
            if row not in factors:
                factors[row] = code.let(left.load(rows[row] + in_left))
            if column not in weights:
                weights[column] = code.let(right.load(in_right + column, count))
            place = row * width + column
            product = spread(factors[row], count) * weights[column]
            code.store(sums, place, product + sums.load(place, count))
    return sums


def tile_rows(code: Code, index: Size, rows: Size, tiles: Size) -> Iterator[tuple[Size, int]]:
    """Branches on the first row and the height of a tile. Heights differ by one row at most."""
    height, taller = divmod(rows, tiles)
    if taller:
        with code.when(index < taller):
            yield index * (height + 1), height + 1
    with code.when(index >= taller if taller else True):
        yield index * height + taller, height


def most_sums(cpu: Cpu) -> int:
    """The other registers hold the factors."""
    return cpu.registers * 3 // 4


def height_of(vectors: int, sums: int) -> int:
    return max(1, min(_MOST_ROWS, sums // vectors))


def vector_choices(units: int, cpu: Cpu) -> list[int]:
    return [count for count in (1, 2, 3, 4, 6, 8) if count <= ceil_div(units, cpu.lanes)]


def cycles_per_term(rows: int, units: int, vectors: int, cpu: Cpu) -> float:
    """An estimate for a whole product. A core does two multiplications or two loads in a cycle."""
    tiles: int = ceil_div(rows, height_of(vectors, most_sums(cpu)))
    height = rows / tiles
    whole, rest = divmod(int(ceil_div(units, cpu.lanes)), vectors)

    def tile(count: int) -> float:
        latency = 4.5
        # Weights come from further away than the rows do, so their loads count for more.
        return max(height * count / 2, (height + count) / 2, latency) + (height + 2.5 * count) / 20

    return tiles * (whole * tile(vectors) + (tile(rest) if rest else 0))


def best_vectors(rows: int, units: int, cpu: Cpu) -> int:
    choices = vector_choices(units, cpu)
    return min(choices, key=lambda vectors: cycles_per_term(rows, units, vectors, cpu))
