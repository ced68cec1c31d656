"""3x3 convolution with up to four times fewer multiplications.

The image is cut into patches. Each is transformed, multiplied by the transformed weights with one
product for each place in the patch, and transformed back into a square of outputs.

size      the side of that square
vectors   the register tile's width, in vectors
block     how many register tiles of patches are transformed before they are multiplied
"""

from __future__ import annotations

import math

import numpy as np
from tvm import tirx

from . import tile
from .base import Kernel, Knobs
from .code import Code
from .cpu import Cpu
from .formula import Result
from .memory import Memory, Value, spread
from .panels import pack
from .sizes import Size, ceil_div, expression, is_fixed, round_up, share, smaller, unravel
from .tensor import Tensor
from .winograd_transforms import Transforms, transform
from .workloads import Convolution, Workload

_FLOATS_PER_CYCLE = 1.5
"""How fast weights arrive that are too many for a core's own caches."""


def _patches(conv: Convolution, size: int) -> list[Size]:
    return [conv.batch, ceil_div(conv.down.outputs, size), ceil_div(conv.across.outputs, size)]


def _cycles(conv: Convolution, size: int, cpu: Cpu) -> float:
    """An estimate. A size of 1 stands for the direct kernel."""
    rows, places = math.prod(_patches(conv, size)), (size + 2) ** 2
    vectors = tile.best_vectors(rows, conv.filters, cpu)
    products = places * conv.channels * tile.cycles_per_term(rows, conv.filters, vectors, cpu)
    waiting = places * conv.channels * conv.filters / _FLOATS_PER_CYCLE
    moved = ceil_div(conv.channels, cpu.lanes) + ceil_div(conv.filters, cpu.lanes)
    transforms = 6 * rows * places * moved if size > 1 else 0
    return float(max(products, waiting) + 0.3 * min(products, waiting) + transforms)


class Winograd(Kernel):
    name = "winograd"
    version = 1
    needs_constant_weight = True

    def applies(self, workload: Workload, cpu: Cpu) -> bool:
        if workload["op"] != "conv2d":
            return False
        conv = Convolution.of(workload)
        windows = {(w.taps, w.stride, w.dilation) for w in (conv.down, conv.across)}
        return windows == {(3, 1, 1)} and conv.groups == 1 and conv.channels >= 8

    def is_preferred(self, workload: Workload, cpu: Cpu) -> bool:
        conv = Convolution.of(workload)
        return _cycles(conv, self.rule(workload, cpu)["size"], cpu) < 0.9 * _cycles(conv, 1, cpu)

    def knobs(self, workload: Workload, cpu: Cpu) -> dict[str, list[int]]:
        vectors = tile.vector_choices(Convolution.of(workload).filters, cpu)[:4]
        return {"size": [2, 3, 4], "vectors": vectors[-3:], "block": [2, 4, 8, 16]}

    def rule(self, workload: Workload, cpu: Cpu) -> Knobs:
        conv, space = Convolution.of(workload), self.knobs(workload, cpu)
        size = min(space["size"], key=lambda size: _cycles(conv, size, cpu))
        rows = math.prod(_patches(conv, size))
        vectors = min(
            space["vectors"], key=lambda n: tile.cycles_per_term(rows, conv.filters, n, cpu)
        )
        # A block's patches should stay in the cache, but each block reads all the weights again.
        weights = (size + 2) ** 2 * conv.channels * conv.filters
        block = 2 if weights <= cpu.cache // 2 else 4 if weights <= 2 * cpu.cache else 16
        return {"size": size, "vectors": vectors, "block": block}

    def write(
        self, code: Code, workload: Workload, knobs: Knobs, data: Tensor, weight: Tensor, to: Result
    ) -> None:
        _Loops(code, Convolution.of(workload), knobs, data, to).write(weight)


class _Loops:
    def __init__(
        self, code: Code, conv: Convolution, knobs: Knobs, data: Tensor, to: Result
    ) -> None:
        self.code, self.conv, self.data, self.to = code, conv, data, to
        self.size, self.maps = knobs["size"], Transforms(knobs["size"])
        self.grid = _patches(conv, self.size)
        self.width = knobs["vectors"] * code.cpu.lanes
        self.height = tile.height_of(knobs["vectors"], tile.most_sums(code.cpu))
        self.block = knobs["block"]

    def write(self, weight: Tensor) -> None:
        code, conv, places = self.code, self.conv, self.maps.side**2
        weights = pack(self.maps.of_weights(weight.to_numpy()), self.width).swapaxes(0, 1)
        packed = code.constant(np.ascontiguousarray(weights))
        patches, threads = math.prod(self.grid), code.cpu.threads
        blocks = ceil_div(patches, self.block * self.height)
        # With few blocks, the threads share the work inside each block instead.
        by_block = not is_fixed(blocks) or blocks >= threads
        if is_fixed(blocks) and by_block:
            blocks = min(patches, round_up(blocks, threads))
        rows = ceil_div(patches, blocks) if is_fixed(blocks) else self.block * self.height
        # The added line keeps the places of one patch out of each other's sets in the cache.
        inputs_stride = round_up(rows * conv.channels, 2 * tile.LINE) + tile.LINE

        with code.parallel(blocks) if by_block else code.loop(blocks) as block:
            first, stop = share(block, blocks, patches)
            inputs = code.scratch(places * inputs_stride)
            with code.parallel(rows) as row:
                # A block that is short of a patch fills the row with its last one again.
                patch = smaller(first + row, stop - 1)
                self._transform_input(patch, inputs, row * conv.channels, inputs_stride)
            with code.parallel(ceil_div(conv.filters, self.width)) as panel:
                sums = code.scratch(places * rows * self.width + places * tile.LINE)
                sums_stride = rows * self.width + tile.LINE
                for count in code.piece(panel, conv.filters, self.width):
                    with code.loop(places) as place:
                        start = (panel * places + place) * conv.channels * self.width
                        left = Tensor(
                            inputs, (rows, conv.channels), (conv.channels, 1), place * inputs_stride
                        )
                        self._multiply(left, packed, start, count, sums, place * sums_stride)
                    with code.loop(stop - first) as row:
                        for column, lanes in code.vectors(count):
                            source = Tensor(
                                sums, (places, lanes), (sums_stride, 1), row * self.width + column
                            )
                            self._transform_output(first + row, source, panel * self.width + column)

    def _transform_input(self, patch: Size, inputs: Memory, start: Size, stride: int) -> None:
        code, data, side = self.code, self.data, self.maps.side
        n, y, x = unravel(patch, self.grid)
        top = expression(y * self.size - self.conv.down.before)
        left = expression(x * self.size - self.conv.across.before)
        _, height, width, channels = data.shape
        is_inside = tirx.all(top >= 0, left >= 0, top + side <= height, left + side <= width)
        for at_border in (False, True):
            with code.when(tirx.Not(is_inside) if at_border else is_inside):
                for channel, lanes in code.vectors(channels):

                    def load(i: int, j: Size) -> Value:
                        y, x = top + i, left + j
                        place = (
                            data.start
                            + n * data.strides[0]
                            + y * data.strides[1]
                            + x * data.strides[2]
                        )
                        value = data.memory.load(
                            place + channel * data.strides[3], lanes, data.strides[3]
                        )
                        if not at_border:
                            return value
                        exists = tirx.all(y >= 0, y < height, x >= 0, x < width)
                        return tirx.if_then_else(exists, value, spread(0.0, lanes))

                    def store(i: Size, j: int, value: Value) -> None:
                        code.store(inputs, start + (i * side + j) * stride + channel, value)

                    transform(code, self.maps.input, lanes, load, store)

    def _multiply(
        self, left: Tensor, packed: Memory, start: Size, count: int, sums: Memory, to: Size
    ) -> None:
        code, (rows, channels), lanes = self.code, left.shape, self.code.cpu.lanes
        tiles, columns = ceil_div(rows, self.height), round_up(count, lanes)
        step = ceil_div(self.width, tiles)
        with code.loop(tiles) as index:
            prefetch = tile.Prefetch(start + channels * (self.width + index * step), step)
            for first, height in tile.tile_rows(code, index, rows, tiles):
                starts = [left.place(first + row) for row in range(height)]
                depth = [(channels, 1, self.width)]
                found = tile.multiply(
                    code, left.memory, starts, packed, start, columns, depth, prefetch
                )
                for row in range(height):
                    for column in range(0, columns, lanes):
                        value = found.load(row * columns + column, lanes)
                        code.store(sums, to + (first + row) * self.width + column, value)

    def _transform_output(self, patch: Size, sums: Tensor, unit: Size) -> None:
        code, size, lanes = self.code, self.size, sums.shape[1]
        n, y, x = unravel(patch, self.grid)
        _, height, width, _ = self.to.output.shape

        def store(i: Size, j: int, value: Value) -> None:
            down, across = y * size + i, x * size + j
            with code.when(down < height, across < width):
                self.to.store(code, (n * height + down) * width + across, unit, value, lanes)

        transform(
            code,
            self.maps.output,
            lanes,
            lambda i, j: sums.load(i * self.maps.side + j, 0, lanes),
            store,
        )
