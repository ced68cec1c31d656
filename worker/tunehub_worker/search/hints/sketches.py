"""Hints for MetaSchedule's sketches."""

from typing import Any

import numpy as np

from tunehub_worker.search.hints.base import Hints, Sizes, element_bytes
from tunehub_worker.search.hints.gpu import MOST_OUTPUTS_A_THREAD
from tunehub_worker.search.hints.registers import lanes_of
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Values


def _named(sizes: Sizes, role: str) -> list[Values]:
    return [size for name, size in sizes.items() if name.startswith(role)]


def cpu_sketch(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """MetaSchedule nests two levels of output tiles, then sums, outputs, sums and outputs.

    The weights are rounded from a fit to random configs of ten layers, none in the benchmark's
    suite, on one AVX2 CPU. The cost of padding all at once is an estimate, which gave faster
    kernels for six depthwise layers, none in the suite either, on one AVX-512 CPU.
    """
    spatial, reduce = _named(sizes, "spatial"), _named(sizes, "reduce")
    outputs, lanes = np.prod(spatial, axis=0), lanes_of(key, hardware)
    # TVM makes a vector of the innermost loop. Where there is none, LLVM may make one of the next.
    around, innermost = spatial[-1][:, -2:].T
    left_to_llvm = innermost == 1
    width = np.where(left_to_llvm, np.minimum(around, lanes), innermost)
    vectors = np.ceil(width / lanes)
    ragged = (np.log2(width) % 1 > 0) * np.where(vectors > 1, 0.65, 0.3)
    speed = 0.55 * np.log(width / (vectors * lanes)) - 0.12 * np.log(vectors)
    speed -= ragged + 0.4 * left_to_llvm
    # A loaded vector serves several channels of a convolution. In a product, and where channels
    # map one to one, it serves several rows. A convolution's axes are taken to be NCHW's.
    mixes_channels = len(reduce) > 1 and (reduce[0].prod(axis=1) > 1).all()
    sharing = spatial[1 if mixes_channels else -2][:, -1]
    speed += 0.25 * np.log(np.minimum(sharing / 4, 1))
    # The sums stay in registers only along the inner reduction, and only if they are unrolled.
    rows, depth = outputs[:, -1] / innermost, np.prod([size[:, -1] for size in reduce], axis=0)
    sums, steps = rows * vectors, sizes["unroll0"][:, 0]
    speed -= 0.6 * np.log(np.maximum(sums / (0.75 * hardware.vector_registers), 1))
    speed -= 0.25 * np.log1p(2 / depth) + 0.15 * (rows > np.maximum(steps, 1))
    # The most unrolling is seldom faster, and takes three times as long to compile.
    speed -= 0.15 * (steps > 64)
    for place in _named(sizes, "place"):
        # Padding that is inlined is a branch in the innermost loop, and in a tile it is repeated.
        speed -= np.select([place[:, 0] == -2, place[:, 0] > len(spatial)], [0.6, 0.15])
        # Padded all at once, the input goes through memory twice, which shows beside short sums.
        speed -= (place[:, 0] == -1) * np.log1p(3 / np.prod(reduce, axis=(0, 2)))
    viable = sums <= 4 * hardware.vector_registers
    derived = {"width": width, "rows": rows, "sums": sums, "depth": depth, "body": rows * depth}
    derived |= {f"outputs.{level}": column for level, column in enumerate(outputs.T)}
    return Hints(speed, viable, derived)


def gpu_sketch(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """Each output axis is split into blocks, virtual threads, threads and two more levels."""
    blocks, virtual, threads, *rest = np.prod(_named(sizes, "spatial"), axis=0).T
    work = virtual * np.prod(rest, axis=0)
    viable = (threads <= hardware.limits["max_threads_per_block"]) & (work <= MOST_OUTPUTS_A_THREAD)
    staged = np.prod([size[:, 1:].prod(axis=1) for size in _named(sizes, "reduce")], axis=0)
    # The least that a product's two operands take of shared memory for a block's outputs.
    shared = 2 * np.sqrt(threads * work) * staged * element_bytes(key)
    excess = np.maximum(shared / hardware.limits["max_shared_memory_per_block"], 1)
    # Only a mild pull towards full warps and enough blocks. Sketches want at least a warp.
    speed = 0.5 * np.log(np.minimum(threads / 64, 1) * np.minimum(blocks / 32, 1))
    speed -= 0.1 * np.abs(np.log(work / 8)) + 2 * np.log(excess) + (threads < 32)
    derived = {"blocks": blocks, "virtual": virtual, "threads": threads, "work": work}
    return Hints(speed, viable, derived | {"partial_warp": threads % 32, "shared": shared})
