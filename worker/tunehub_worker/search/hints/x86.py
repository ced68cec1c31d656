"""Hints for AutoTVM's x86 templates."""

from typing import Any

import numpy as np

from tunehub_core.operators.keys import tensors_of
from tunehub_worker.search.hints.base import Hints, Rule, Sizes
from tunehub_worker.search.hints.registers import (
    FMAS_IN_FLIGHT,
    MOST_UNROLLED,
    lanes_of,
    register_tile,
    vectors_of,
)
from tunehub_worker.search.messages import Hardware

_MOST_PARTIAL_SUMS = 8192


def _output_width(key: list[Any]) -> int:
    """As the template works it out, which leaves out dilation."""
    (data, _), (weight, _) = tensors_of(key)[:2]
    stride, padding = np.broadcast_to(key[3], 2), np.resize(key[4], 4)
    return int((data[3] + padding[1] + padding[3] - weight[3]) // stride[1] + 1)


def _conv2d(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    (data, _), (weight, _) = tensors_of(key)[:2]
    stride, rows, taps = np.broadcast_to(key[3], 2), sizes["tile_ow"][:, 1], np.ones(1)
    covered = sizes["tile_ow"].prod(axis=1)
    # A tile that does not divide the output puts a bounds check into the innermost loop.
    tail = np.where(covered > _output_width(key), -0.7, 0)
    if "tile_oh" in sizes:
        rows = rows * sizes["tile_oh"][:, 0]
        tail -= 0.7 * (-(-data[2] // stride[0]) % sizes["tile_oh"][:, 0] > 0)
    else:
        taps = np.where(sizes["unroll_kw"][:, 0], max(weight[3] / stride[1], 1), 1)
    tile = register_tile(rows, sizes["tile_oc"][:, 1], key, hardware, taps)
    speed = tile.speed + tail - 0.6 / sizes["tile_ic"][:, 1]
    return Hints(speed, tile.viable, tile.derived | {"tail": tail})


def _depthwise(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """Every multiply-add loads a vector of its own, so a larger tile gains little."""
    width, inner = sizes["tile_oc"][:, 1], sizes["tile_ic"][:, 1]
    vectors, filled = vectors_of(width, key, hardware)
    sums = sizes["tile_ow"][:, 1] * vectors
    crowded = np.maximum(2 * sums / hardware.vector_registers, 1)
    speed = 0.7 * np.log(filled) - 0.08 * np.log2(vectors) - 0.6 * np.log(crowded)
    speed += 0.3 * np.log(np.minimum(sums / FMAS_IN_FLIGHT, 1))
    # Channels map one to one, so a narrower input block turns vector loads into gathers.
    gather = np.where(inner % width == 0, -0.12 * np.log2(inner / width), -2.5)
    # With few products for each output, the loop over the kernel's width is much of the work.
    looped = -0.1 * (1 - sizes["unroll_kw"][:, 0])
    derived = {"sums": sums, "filled": filled, "gather": gather}
    return Hints(speed + gather + looped, sums <= 4 * hardware.vector_registers, derived)


def _batch_matmul(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """Each output is a dot product of its own: steps along a vector, then a sum over its lanes."""
    (steps, width), rows, columns = sizes["tile_k"].T, sizes["tile_y"][:, 1], sizes["tile_x"][:, 1]
    vectors, filled = vectors_of(width, key, hardware)
    lanes = lanes_of(key, hardware)
    cycles = steps * width / (filled * lanes) + 0.6 * width * (1 + width / (2 * lanes))
    # A few outputs in a row share one factor, and hide the latency of one another's sums.
    tile = -0.1 * np.abs(np.log(rows * columns / 8)) - 0.1 * (rows > 1)
    speed = np.log(steps * width / lanes / cycles) + tile
    derived = {"vectors": vectors, "cycles": cycles, "outputs": rows * columns}
    return Hints(speed, rows * columns * width <= _MOST_PARTIAL_SUMS, derived)


def _dense_pack(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    rows, depth = sizes["tile_y"][:, 2], sizes["tile_k"][:, 1]
    tile = register_tile(rows, sizes["tile_x"][:, 2], key, hardware)
    unrolled = tile.derived["sums"] * depth
    inner = sizes["tile_inner"][:, 1]
    split = np.where((inner == 1) | (rows % inner == 0) | (inner > rows), 0, -0.3)
    speed = tile.speed + split - 0.03 * np.log2(depth)
    return Hints(
        speed, tile.viable & (unrolled <= MOST_UNROLLED), tile.derived | {"unrolled": unrolled}
    )


def _dense_nopack(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    outputs, width = sizes["tile_y"][:, 1] * sizes["tile_x"][:, 1], sizes["tile_k"][:, 1]
    tile = register_tile(outputs, width, key, hardware)
    # Each output ends with a scalar sum over the lanes, unrolled.
    summing = -np.log1p(width / sizes["tile_k"][:, 0] / 4)
    viable = tile.viable & (outputs * width <= 4 * MOST_UNROLLED)
    return Hints(tile.speed + summing, viable, tile.derived | {"summing": summing})


RULES: dict[str, Rule] = {
    "conv2d_NCHWc.x86": _conv2d,
    "group_conv2d_nchw.x86": _conv2d,
    "depthwise_conv2d_NCHWc.x86": _depthwise,
    "dense_pack.x86": _dense_pack,
    "dense_nopack.x86": _dense_nopack,
    "batch_matmul.x86": _batch_matmul,
}
