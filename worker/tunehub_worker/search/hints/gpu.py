"""Hints for AutoTVM's GPU templates."""

from typing import Any

import numpy as np

from tunehub_worker.search.hints.base import Hints, Sizes, element_bytes
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Values

_MOST_WORK_PER_THREAD = 256
_MOST_VIRTUAL_THREADS = 32


def _direct_conv2d_shared_bytes(sizes: Sizes, key: list[Any]) -> Values:
    """The input patch and the weights that one thread block holds."""
    block = {
        axis: sizes[f"tile_{axis}"][:, 1:].prod(axis=1)
        for axis in ("f", "y", "x", "rc", "ry", "rx")
    }
    strides, dilation = (np.broadcast_to(key[n], 2) for n in (3, 5))
    patch, weights = block["rc"], block["f"] * block["rc"]
    for n, axis in enumerate("yx"):
        patch = patch * ((block[axis] - 1) * strides[n] + (block[f"r{axis}"] - 1) * dilation[n] + 1)
        weights = weights * block[f"r{axis}"]
    shared: Values = (patch + weights) * element_bytes(key)
    return shared


def gpu_tiles(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """GPU templates split each output axis into blocks, virtual threads, threads and a rest."""
    blocks, virtual, threads, rest = np.prod(
        [s for s in sizes.values() if s.shape[1] == 4], axis=0
    ).T
    work = virtual * rest
    viable = (
        (threads <= hardware.limits["max_threads_per_block"])
        & (work <= _MOST_WORK_PER_THREAD)
        & (virtual <= _MOST_VIRTUAL_THREADS)
    )
    derived = {"blocks": blocks, "virtual": virtual, "threads": threads, "work": work}
    derived["partial_warp"] = threads % 32
    if key[0] == "conv2d_nchw.cuda":
        shared = _direct_conv2d_shared_bytes(sizes, key)
        viable &= shared <= hardware.limits["max_shared_memory_per_block"]
        derived |= {"shared": shared, "shared_per_output": shared / (work * threads)}
    # Only a mild pull towards full warps and enough blocks: the rest is for measurement to say.
    speed = 0.5 * np.log(np.minimum(threads / 64, 1) * np.minimum(blocks / 32, 1))
    return Hints(speed - 0.1 * np.abs(np.log(work / 8)), viable, derived)
