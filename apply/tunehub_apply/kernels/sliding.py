"""A window that slides over each channel by itself, as in pooling and depthwise convolution.

A few neighbouring outputs are computed together, so an input is loaded once for all of them.
Taps that fall outside the image are skipped, and the image is never copied.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

from .code import Code
from .formula import Result
from .memory import Memory, Value, spread
from .sizes import Size, ceil_div, is_fixed, same, smaller
from .stream import Stream
from .tensor import Tensor
from .workloads import Window

_MOST_UNROLLED_TAPS = 9


@dataclass
class Sliding(ABC):
    down: Window
    across: Window

    @property
    def initial(self) -> float:
        return 0.0

    def weight(self, code: Code, tap: Size, channel: Size, lanes: int) -> Value:
        """What `take` gets for a tap. Taps are counted line by line."""
        return None

    @abstractmethod
    def take(self, total: Value, value: Value, weight: Value) -> Value: ...

    def finish(self, total: Value, y: Size, x: Size) -> Value:
        return total

    def write(self, code: Code, data: Tensor | Stream, to: Result, pixels: int, lanes: int) -> None:
        batch, height, width, channels = to.output.shape
        tiles = ceil_div(width, pixels) if is_fixed(width) else width
        pixels = ceil_div(width, tiles) if is_fixed(width) else 1

        def write_tile(lines: Tensor, n: Size, y: Size, tile: Size) -> None:
            # The last tile ends with the line, and so may repeat a few outputs.
            x = code.index(smaller(tile * pixels, width - pixels))
            for channel, used in code.vectors(channels, lanes):
                totals = self._tile(
                    code, lines.slice(3, channel, used), y, x, width - pixels, pixels, channel
                )
                for pixel, total in enumerate(totals):
                    value = self.finish(total.load(0, used), y, x + pixel)
                    to.store(code, (n * height + y) * width + x + pixel, channel, value)

        if isinstance(data, Stream):
            for lines, n, y in data.slide(code, self.down, height):
                with code.loop(tiles) as tile:
                    write_tile(lines, n, y, tile)
            return
        # A line is one task, unless there are too few lines for the threads.
        by_tile = is_fixed(height) and height < 4 * code.cpu.threads
        parts, work = tiles if by_tile else 1, math.prod(to.output.shape) * self.across.taps
        with code.parallel(batch * height * parts, work) as task:
            n, y, part = code.unravel(task, [batch, height, parts])
            with code.loop(1 if by_tile else tiles) as tile:
                write_tile(data.slice(0, n, 1), n, y, part + tile)

    def _tile(
        self, code: Code, image: Tensor, y: Size, x: Size, last_x: Size, pixels: int, channel: Size
    ) -> list[Memory]:
        down, across, lanes = self.down, self.across, image.shape[3]
        totals = [code.variable(spread(self.initial, lanes)) for _ in range(pixels)]
        unrolled = across.taps if across.taps <= _MOST_UNROLLED_TAPS else 1
        readers: dict[int, list[tuple[int, int]]] = {}
        for pixel in range(pixels):
            for tap in range(unrolled):
                column = pixel * across.stride + tap * across.dilation - across.before
                readers.setdefault(column, []).append((pixel, tap))
        furthest = last_x * across.stride + (across.taps - unrolled) * across.dilation

        rows = down.taps_within(y, 0, down.size)
        with code.loop(*rows) as row, code.loop(across.taps // unrolled) as first_tap:
            line = y * down.stride - down.before + row * down.dilation
            if not same(image.shape[1], down.size):  # A stream keeps only its latest lines.
                line = line % image.shape[1]
            taps = [row * across.taps + first_tap + tap for tap in range(unrolled)]
            weights = [self.weight(code, tap, channel, lanes) for tap in taps]
            for column in sorted(readers):
                at = x * across.stride + first_tap * across.dilation + column
                always_fits = is_fixed(furthest) and furthest + column < across.size
                with code.when(column >= 0 or at >= 0, always_fits or at < across.size):
                    place = image.start + line * image.strides[1] + at * image.strides[2]
                    value = code.let(image.memory.load(place, lanes, image.strides[3]))
                    for pixel, tap in readers[column]:
                        total = self.take(totals[pixel].load(0, lanes), value, weights[tap])
                        code.store(totals[pixel], 0, total)
        return totals
