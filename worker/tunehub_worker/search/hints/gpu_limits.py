"""What a block needs of the device, for the GPU templates whose speed has no estimate."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tunehub_worker.search.hints.base import Sizes, element_bytes
from tunehub_worker.search.space import Values

Key = list[Any]

_WARP = 32
# A tensor core multiplies m x 16 by 16 x n, for 256 outputs.
_WMMA_DEPTH, _WMMA_OUTPUTS = 16, 256


class Needs(NamedTuple):
    """At least so much. The builder has TVM check the rest."""

    threads: Values
    shared_bytes: Values | float = 0
    threads_z: Values | float = 1


def _options(sizes: Sizes) -> Sizes:
    return {name: size[:, 0] for name, size in sizes.items()}


def _padded(rows: Values, width: Values, padding: Values | float) -> Values:
    return np.asarray(rows * (width + padding))


def _dense_small_batch(sizes: Sizes, key: Key) -> Needs:
    return Needs(sizes["tile_k"][:, 1])


def _conv2d_nhwc(sizes: Sizes, key: Key) -> Needs:
    o = _options(sizes)
    images, channels = (o[f"tile_{a}"] * o[f"num_thread_{a}"] * o[f"vthread_{a}"] for a in "nc")
    staged = _padded(images, o["step"], 8) + _padded(o["step"], channels, 8)
    return Needs(o["num_thread_n"] * o["num_thread_c"], staged * element_bytes(key))


def _tensor_cores(sizes: Sizes, key: Key, weights_along_k: bool) -> Needs:
    o = _options(sizes)
    m, depth = o["wmma_m"], o["chunk"] * _WMMA_DEPTH
    rows = m * o["warp_row_tiles"] * o["block_row_warps"]
    columns = _WMMA_OUTPUTS / m * o["warp_col_tiles"] * o["block_col_warps"]
    weights = (columns, depth) if weights_along_k else (depth, columns)
    staged = 2 * (_padded(rows, depth, o["offset"]) + _padded(*weights, o["offset"]))
    sums = _padded(rows, columns, o.get("offsetCS", o["offset"])) * 2
    return Needs(_WARP * o["block_row_warps"] * o["block_col_warps"], np.maximum(staged, sums))


def _warps(sizes: Sizes, key: Key) -> Needs:
    return Needs(_WARP * sizes["block_row_warps"][:, 0] * sizes["block_col_warps"][:, 0])


NEEDS: dict[str, Callable[[Sizes, Key], Needs]] = {
    "batch_matmul_tensorcore.cuda": partial(_tensor_cores, weights_along_k=True),
    "conv2d_HWNCnc_tensorcore.cuda": _warps,
    "conv2d_nhwc.gpu": _conv2d_nhwc,
    "conv2d_nhwc_tensorcore.cuda": partial(_tensor_cores, weights_along_k=False),
    "conv2d_nhwc_winograd_tensorcore.cuda": partial(_tensor_cores, weights_along_k=False),
    "conv3d_ndhwc_tensorcore.cuda": partial(_tensor_cores, weights_along_k=False),
    "dense_small_batch.gpu": _dense_small_batch,
    "dense_tensorcore.cuda": partial(_tensor_cores, weights_along_k=True),
    "matmul_default.gpu": _dense_small_batch,
}

# Templates with no shared memory, by their suffix: a split's parts, and which is the threads.
_UNSTAGED = {"image2d": (3, 2), "mali": (3, 1), "bifrost": (3, 1)}


def threads_of_splits(sizes: Sizes, key: Key) -> Needs | None:
    """For any other template. Four parts are blocks, virtual threads, threads and a rest."""
    parts, place = _UNSTAGED.get(key[0].rpartition(".")[2], (4, 2))
    splits = [s for name, s in sizes.items() if name.startswith("tile_") and s.shape[1] == parts]
    return Needs(np.prod(splits, axis=0)[:, place]) if splits else None
