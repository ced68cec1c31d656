"""A tiled GPU kernel, as far as its tile sizes tell: what it holds, reads and takes in time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Values

Index = dict[str, int]
"""One dimension of an operand, as the stride of each axis in it: `2*y + ry` is {y: 2, ry: 1}."""
Operand = list[Index]

BLOCKS, VIRTUAL, THREADS, REST = range(4)

# Round figures for one multiprocessor. Cards of the last ten years are within a factor of two.
_REGISTERS, _REGISTERS_A_THREAD, _RESIDENT_THREADS, _RESIDENT_BLOCKS = 65536, 255, 2048, 32
_SHARED_BYTES, _BANKS, _SECTOR_BYTES = 98304, 32, 32
_LANES, _BYTES_A_CYCLE, _LATENCY_CYCLES = 64, 16, 400
# And for the code that TVM makes.
_SPARE_REGISTERS, _INSTRUCTIONS_A_FETCH, _FETCHES_IN_FLIGHT = 24, 8, 4


@dataclass
class Kernel:
    """Each block stages parts of the operands in shared memory, and its threads sum over those.

    Every array has a row for each config.
    """

    axes: dict[str, Values]
    """The output's, split into blocks, virtual threads, threads and a rest. The last is x."""
    sums: dict[str, Values]
    """The reduction's, split into stages and the steps of one stage."""
    operands: list[Operand]
    element_bytes: int
    batch: float = 1
    """Blocks that no knob splits."""
    threads_z: Values | float = 1
    stored_along: str | None = None
    """The axis that is contiguous in the output, if it is not the last."""
    buffers: Sequence[Values | float] = field(default_factory=lambda: [1, 1])
    """For each operand, its shared memory over what it stages: 2 with a double buffer."""
    builds: NDArray[np.bool_] | bool = True
    """False where the template's own schedule is at fault."""

    @cached_property
    def levels(self) -> Values:
        """Blocks, virtual threads, threads and the rest, over all axes."""
        return np.asarray(np.prod([*self.axes.values()], axis=0).T)

    @property
    def threads(self) -> Values:
        return np.asarray(self.levels[THREADS])

    @property
    def outputs(self) -> Values:
        """Of one thread."""
        return np.asarray(self.levels[VIRTUAL] * self.levels[REST])

    def _size(self, axis: str, first_level: int) -> Values:
        split = self.sums[axis][:, 1:] if axis in self.sums else self.axes[axis][:, first_level:]
        return np.asarray(split.prod(axis=1))

    def _span(self, index: Index, first_level: int = VIRTUAL) -> Values:
        steps = [stride * (self._size(axis, first_level) - 1) for axis, stride in index.items()]
        return np.asarray(1 + sum(steps))

    @cached_property
    def staged(self) -> list[Values]:
        """Each operand's elements in shared memory."""
        return [np.prod([*map(self._span, operand)], axis=0) for operand in self.operands]

    @property
    def shared_bytes(self) -> Values:
        held = [elements * n for elements, n in zip(self.staged, self.buffers, strict=True)]
        return np.asarray(sum(held) * self.element_bytes)

    def _reads(self, operand: Operand) -> Values:
        """The distinct elements that one thread reads in a stage."""
        reads = np.ones_like(self.threads)
        for index in operand:
            unshared = math.prod(self._size(axis, REST) for axis in index)
            reads *= np.minimum(self._span(index, REST), unshared)
            reads *= math.prod(self.axes[axis][:, VIRTUAL] for axis in index if axis in self.axes)
        return reads

    def _run(self, operand: Operand) -> Values:
        """How many staged elements lie side by side in global memory."""
        run, whole = np.ones_like(self.threads), np.ones(len(self.threads), bool)
        for index in reversed(operand):
            run *= np.where(whole, self._span(index), 1)
            for axis in index:
                whole &= (self.sums | self.axes)[axis][:, 0] == 1
        return run

    def _bank_conflicts(self, operand: Operand) -> Values:
        """The most addresses in one bank of shared memory when the first warp reads."""
        lanes = np.minimum(np.arange(_BANKS), self.threads[:, None] - 1).astype(np.int64)
        offsets = {}
        for axis, split in reversed(self.axes.items()):
            lanes, place = np.divmod(lanes, split[:, [THREADS]].astype(np.int64))
            offsets[axis] = place * split[:, [REST]]
        address = np.zeros(lanes.shape)
        for index in operand:
            address *= self._span(index)[:, None]
            address += sum(stride * offsets.get(axis, 0) for axis, stride in index.items())
        words = np.sort(address * self.element_bytes // 4, axis=1).astype(np.int64)
        slots = words % _BANKS + _BANKS * np.arange(len(words))[:, None]
        distinct = slots[np.diff(words, axis=1, prepend=-1) > 0]
        counts = np.bincount(distinct, minlength=words.size).reshape(words.shape)
        return np.asarray(counts.max(axis=1), np.float64)

    def _moved_bytes(self, elements: Values, run: Values) -> Values:
        """Global memory moves whole sectors."""
        sectors = np.ceil(run * self.element_bytes / _SECTOR_BYTES)
        return np.asarray(elements / run * sectors * _SECTOR_BYTES)

    def estimate(self, hardware: Hardware) -> tuple[Values, dict[str, Values]]:
        """The share of the peak speed that it might reach, and the quantities behind that."""
        threads, outputs = self.threads, self.outputs
        stages, depth = np.prod([*self.sums.values()], axis=0).T
        products = outputs * depth
        lanes = np.ceil(threads / hardware.warp) * hardware.warp

        reads = [self._reads(operand) for operand in self.operands]
        conflicts = [self._bank_conflicts(operand) for operand in self.operands]
        runs = [self._run(operand) for operand in self.operands]
        read_cycles = np.sum(np.multiply(reads, conflicts), axis=0)
        fetches = np.ceil(self.staged / threads).sum(axis=0)
        fetched_bytes = sum(map(self._moved_bytes, self.staged, runs))
        stored = self.axes[self.stored_along or [*self.axes][-1]]
        stored_run = np.where(stored[:, REST] > 1, 1 + 1 / stored[:, REST], stored[:, THREADS])
        stored_bytes = self._moved_bytes(outputs * threads, stored_run)

        registers = outputs + np.sum(reads, axis=0) / depth + _SPARE_REGISTERS
        allowed = np.minimum(_REGISTERS / lanes, _REGISTERS_A_THREAD)
        spilled = np.maximum(1 - allowed / registers, 0)
        room = np.min(
            [
                _RESIDENT_THREADS / lanes,
                _SHARED_BYTES / self.shared_bytes,
                _REGISTERS / (np.minimum(registers, allowed) * lanes),
            ],
            axis=0,
        )
        resident = np.clip(np.floor(room), 1, _RESIDENT_BLOCKS)
        blocks = self.levels[BLOCKS] * self.batch / hardware.units
        queued = np.ceil(blocks)

        # A block takes its turn at the ALUs and at memory, and waits where no other fills the time.
        instructions = products * (1 + 4 * spilled) + 2 * read_cycles
        instructions += _INSTRUCTIONS_A_FETCH * fetches
        computing = stages * instructions * lanes / _LANES
        moving = (stages * fetched_bytes + stored_bytes) / _BYTES_A_CYCLE
        alone = stages * (2 * instructions + _LATENCY_CYCLES * (1 + fetches / _FETCHES_IN_FLIGHT))
        busy, waiting = queued * np.hypot(computing, moving), np.ceil(queued / resident) * alone
        useful = blocks * stages * products * threads / _LANES

        # Beyond these, a larger tensor only repeats what a smaller one does.
        quantities = {"blocks": np.minimum(blocks, 32), "stages": np.minimum(stages, 8)}
        quantities |= {
            "threads": threads,
            "warp_fill": threads / lanes,
            "virtual": self.levels[VIRTUAL],
            "rest": self.levels[REST],
            "outputs": outputs,
            "depth": depth,
            "products": products,
            "shared": self.shared_bytes,
            "fetches": fetches,
            "products_a_fetch": products / fetches,
            "products_a_read": products / np.sum(reads, axis=0),
            "conflicts": read_cycles / np.sum(reads, axis=0),
            "coalesced": np.sum(self.staged, axis=0) * self.element_bytes / fetched_bytes,
            "stored_threads": stored[:, THREADS],
            "stored_rest": stored[:, REST],
            "stored_share": stored_bytes / _BYTES_A_CYCLE / (computing + moving),
            "registers": registers / allowed,
            "resident_threads": np.minimum(resident, queued) * lanes,
            "moving": moving / computing,
            "waiting": waiting / busy,
        }
        return useful / np.hypot(busy, waiting), quantities
