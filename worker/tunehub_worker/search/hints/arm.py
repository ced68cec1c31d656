"""Hints for AutoTVM's Arm templates."""

from typing import Any

import numpy as np

from tunehub_worker.search.hints import x86
from tunehub_worker.search.hints.base import Hints, Rule, Sizes
from tunehub_worker.search.hints.registers import MOST_UNROLLED, lanes_of, register_tile, vectors_of
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import ANNOTATIONS, Values

# LLVM unrolls a loop of so few steps by itself. A longer one keeps its sums in memory.
_SHORT_LOOP = 4


def _inner(sizes: Sizes, *knobs: str) -> Values:
    return np.stack([sizes[knob][:, -1] for knob in knobs], axis=1)


def _annotated_tile(tile: Values, marks: Values, key: list[Any], hardware: Hardware) -> Hints:
    """A tile whose axes are each looped over, unrolled or vectorized. Its last is contiguous."""
    is_vector, is_unrolled = marks == ANNOTATIONS["vec"], marks == ANNOTATIONS["unroll"]
    # With no annotation, LLVM may still make vectors along the contiguous axis.
    is_left_to_llvm = ~is_vector.any(axis=1)
    width = np.where(is_left_to_llvm, tile[:, -1], np.where(is_vector, tile, 1).prod(axis=1))
    sums = register_tile(tile.prod(axis=1) / width, width, key, hardware)
    looped = ((marks == 0) & (tile > _SHORT_LOOP)).sum(axis=1)
    is_across = ~(is_vector[:, -1] | is_left_to_llvm)
    speed = sums.speed - 0.3 * looped - 0.4 * is_left_to_llvm - 0.4 * is_across
    unrolled = np.where(is_unrolled | is_vector, tile, 1).prod(axis=1) / lanes_of(key, hardware)
    derived = sums.derived | {"looped": looped, "width": width, "unrolled": unrolled}
    return Hints(speed, unrolled <= MOST_UNROLLED, derived)


def _spatial_pack(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    tile = _inner(sizes, "tile_oh", "tile_ow", "tile_co")
    return _annotated_tile(tile, sizes["ann_spatial"], key, hardware)


def _spatial_pack_nhwc(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    tile = _annotated_tile(_inner(sizes, "tile_ow", "tile_co"), sizes["ann_spatial"], key, hardware)
    # Its rows are never unrolled, and only add to the sums that are kept in memory.
    speed = tile.speed - 0.1 * np.log(sizes["tile_oh"][:, 1])
    return Hints(speed, tile.viable, tile.derived)


def _winograd(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    return _annotated_tile(_inner(sizes, "tile_k", "tile_p"), sizes["ann_spatial"], key, hardware)


def _depthwise(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    return _annotated_tile(_inner(sizes, "tile_h", "tile_w", "tile_c"), sizes["ann"], key, hardware)


def _depthwise_nhwc(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    vectors, filled = vectors_of(sizes["tile_c"][:, 1], key, hardware)
    sums = vectors * sizes["tile_h"][:, 1] * sizes["tile_w"][:, 1]
    crowded = np.maximum(2 * sums / hardware.vector_registers, 1)
    speed = np.log(filled) - 0.3 * np.log(crowded)
    return Hints(speed, sums <= 4 * hardware.vector_registers, {"sums": sums, "filled": filled})


RULES: dict[str, Rule] = {
    "conv2d_nchw_spatial_pack.arm_cpu": _spatial_pack,
    "conv2d_transpose_nchw.arm_cpu": _spatial_pack,
    "conv2d_nhwc_spatial_pack.arm_cpu": _spatial_pack_nhwc,
    "conv2d_nchw_winograd.arm_cpu": _winograd,
    "depthwise_conv2d_nchw.arm_cpu": _depthwise,
    "depthwise_conv2d_nhwc.arm_cpu": _depthwise_nhwc,
    # These have the loops of x86's.
    "conv2d_NCHWc_int8.arm_cpu": x86.RULES["conv2d_NCHWc.x86"],
    "group_conv2d_nchw.arm_cpu": x86.RULES["conv2d_NCHWc.x86"],
}
