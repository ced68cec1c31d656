"""3x3 convolution with up to four times fewer multiplications.

The image is cut into patches. Each is transformed, multiplied by the transformed weights with one
product for each place in the patch, and transformed back into a square of outputs.

size      the side of that square
vectors   the register tile's width, in vectors
block     how many register tiles of patches are transformed before they are multiplied
"""

from __future__ import annotations

import math

from . import tile
from .base import Kernel, Knobs
from .code import Code
from .cpu import Cpu
from .formula import Result
from .sizes import ceil_div
from .tensor import Tensor
from .winograd_loops import WinogradLoops, patches_of
from .workloads import Convolution, Workload

_FLOATS_PER_CYCLE = 1.5
"""How fast weights arrive that are too many for a core's own caches."""


def _cycles(conv: Convolution, size: int, cpu: Cpu) -> float:
    """An estimate. A size of 1 stands for the direct kernel."""
    rows, places = math.prod(patches_of(conv, size)), (size + 2) ** 2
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
        rows = math.prod(patches_of(conv, size))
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
        WinogradLoops(code, Convolution.of(workload), knobs, data, to).write(weight)
