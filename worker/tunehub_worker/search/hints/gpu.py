"""Hints for AutoTVM's GPU templates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunehub_worker.search.hints.base import Hints, Sizes
from tunehub_worker.search.hints.gpu_limits import NEEDS, Needs, threads_of_splits
from tunehub_worker.search.hints.gpu_templates import KERNELS
from tunehub_worker.search.messages import Hardware

# Twice what a thread's registers hold. Such code takes long to compile, and winners have up to 128.
MOST_OUTPUTS_A_THREAD = 512


def _fits(needs: Needs, hardware: Hardware) -> NDArray[np.bool_]:
    limits = hardware.limits
    return np.asarray(
        (needs.threads <= limits["max_threads_per_block"])
        & (needs.threads_z <= limits.get("max_thread_z", np.inf))
        & (needs.shared_bytes <= limits["max_shared_memory_per_block"])
    )


def _tiled(name: str, sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    kernel = KERNELS[name](sizes, key)
    viable = _fits(Needs(kernel.threads, kernel.shared_bytes, kernel.threads_z), hardware)
    viable &= kernel.builds & (kernel.outputs <= MOST_OUTPUTS_A_THREAD)
    speed, derived = kernel.estimate(hardware)
    if "auto_unroll_max_step" in sizes:
        steps = sizes["auto_unroll_max_step"][:, 0]
        derived |= {"unroll": steps, "unrolled": steps / derived["products"]}
    if "unroll_explicit" in sizes:
        derived["explicit"] = sizes["unroll_explicit"][:, 0]
    return Hints(np.log(speed), viable, derived, has_prior=True)


def gpu_hints(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints | None:
    name = key[0].replace("_without_weight_transform", "")
    if name in KERNELS:
        return _tiled(name, sizes, key, hardware)
    needs = NEEDS.get(name, threads_of_splits)(sizes, key)
    if needs is None:
        return None
    # Only a mild pull towards full warps: the rest is for measurement to say.
    speed = 0.5 * np.log(np.minimum(needs.threads / (2 * hardware.warp), 1))
    derived = {"threads": needs.threads, "shared": needs.shared_bytes + np.zeros_like(speed)}
    return Hints(speed, _fits(needs, hardware), derived)
