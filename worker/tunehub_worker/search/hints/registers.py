"""How well a tile of sums suits a CPU's vector registers."""

from typing import Any

import numpy as np

from tunehub_worker.search.hints.base import Hints, element_bytes
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Values

# Independent multiply-adds that keep two pipelines of four cycles full.
FMAS_IN_FLIGHT = 8
# LLVM's time grows faster than the unrolled loop body, and such bodies are never the fastest.
MOST_UNROLLED = 600


def lanes_of(key: list[Any], hardware: Hardware) -> int:
    return hardware.vector_bytes // max(element_bytes(key), 4)


def vectors_of(width: Values, key: list[Any], hardware: Hardware) -> tuple[Values, Values]:
    """How many registers a row of this width takes, and what share of their speed it gets."""
    lanes = lanes_of(key, hardware)
    vectors = np.ceil(width / lanes)
    # A vector whose width is no power of two is aligned as the next larger one, which makes LLVM
    # keep wide ones in memory.
    ragged = np.where(np.log2(width) % 1 == 0, 1, np.where(vectors == 1, 0.6, 0.08))
    return vectors, ragged * width / (vectors * lanes)


def register_tile(
    rows: Values, width: Values, key: list[Any], hardware: Hardware, taps: Values | int = 1
) -> Hints:
    """A block of `rows` x `width` sums that stays in vector registers, `width` along the lanes.

    With several `taps` of a kernel unrolled, each input that is loaded serves them all.
    """
    vectors, filled = vectors_of(width, key, hardware)
    sums = rows * vectors
    busy = np.minimum(sums / FMAS_IN_FLIGHT, 1)
    loads = (rows + taps - 1 + vectors * taps) / (sums * taps)
    held = sums + np.minimum(rows, vectors) * taps + 1
    spilled = np.maximum(held + 1 - hardware.vector_registers, 0) / sums
    # Up to one load for two multiply-adds is nearly free, and the first spill is the dearest.
    speed = filled * busy / np.maximum(2 * loads, 1) ** 0.6 / (1 + 0.2 * loads)
    speed /= 1 + 2 * spilled + 0.2 * (spilled > 0)
    viable = sums <= 4 * hardware.vector_registers
    derived = {"sums": sums, "filled": filled, "loads": loads, "spilled": spilled}
    return Hints(np.log(speed), viable, derived)
