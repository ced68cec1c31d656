"""What arithmetic on tile sizes says about a config before it is built.

The cost model starts from these estimates and learns what they miss. They follow from a template's
loop structure and the hardware, never from a shape. A template with none is searched all the same.
"""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunehub_core.keys import tensors_of
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Values

Sizes = dict[str, Values]

# Independent multiply-adds that keep two pipelines of four cycles full.
_FMAS_IN_FLIGHT = 8
# LLVM's time grows faster than the unrolled loop body, and such bodies are never the fastest.
_MOST_UNROLLED = 600
_MOST_PARTIAL_SUMS = 8192
_MOST_WORK_PER_THREAD = 256
_MOST_VIRTUAL_THREADS = 32


class NoHints(UserWarning):
    """A template that has hints is searched without them."""


@dataclass(frozen=True)
class Hints:
    speed: Values
    """The logarithm of the share of peak speed that a config might reach."""
    viable: NDArray[np.bool_]
    """False where it would exceed the device or take too long to compile."""
    derived: dict[str, Values]
    """Further features for the cost model."""


def _element_bytes(key: list[Any]) -> int:
    tensors = tensors_of(key)
    bits = re.search(r"\d+", tensors[0][1]) if tensors else None
    return max(int(bits[0]) // 8, 1) if bits else 4


def _lanes(key: list[Any], hardware: Hardware) -> int:
    return hardware.vector_bytes // max(_element_bytes(key), 4)


def _vectors(width: Values, key: list[Any], hardware: Hardware) -> tuple[Values, Values]:
    """How many registers a row of this width takes, and what share of their speed it gets."""
    lanes = _lanes(key, hardware)
    vectors = np.ceil(width / lanes)
    # A vector whose width is no power of two is aligned as the next larger one, which makes LLVM
    # keep wide ones in memory.
    ragged = np.where(np.log2(width) % 1 == 0, 1, np.where(vectors == 1, 0.6, 0.08))
    return vectors, ragged * width / (vectors * lanes)


def _register_tile(
    rows: Values, width: Values, key: list[Any], hardware: Hardware, taps: Values | int = 1
) -> Hints:
    """A block of `rows` x `width` sums that stays in vector registers, `width` along the lanes.

    With several `taps` of a kernel unrolled, each input that is loaded serves them all.
    """
    vectors, filled = _vectors(width, key, hardware)
    sums = rows * vectors
    busy = np.minimum(sums / _FMAS_IN_FLIGHT, 1)
    loads = (rows + taps - 1 + vectors * taps) / (sums * taps)
    held = sums + np.minimum(rows, vectors) * taps + 1
    spilled = np.maximum(held + 1 - hardware.vector_registers, 0) / sums
    # Up to one load for two multiply-adds is nearly free, and the first spill is the dearest.
    speed = filled * busy / np.maximum(2 * loads, 1) ** 0.6 / (1 + 0.2 * loads)
    speed /= 1 + 2 * spilled + 0.2 * (spilled > 0)
    viable = sums <= 4 * hardware.vector_registers
    derived = {"sums": sums, "filled": filled, "loads": loads, "spilled": spilled}
    return Hints(np.log(speed), viable, derived)


def _output_width(key: list[Any]) -> int:
    """As the template works it out, which leaves out dilation."""
    (data, _), (weight, _) = tensors_of(key)[:2]
    stride, padding = np.broadcast_to(key[3], 2), np.resize(key[4], 4)
    return int((data[3] + padding[1] + padding[3] - weight[3]) // stride[1] + 1)


def _x86_conv2d(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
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
    tile = _register_tile(rows, sizes["tile_oc"][:, 1], key, hardware, taps)
    speed = tile.speed + tail - 0.6 / sizes["tile_ic"][:, 1]
    return Hints(speed, tile.viable, tile.derived | {"tail": tail})


def _x86_depthwise(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """Every multiply-add loads a vector of its own, so a larger tile gains little."""
    width, inner = sizes["tile_oc"][:, 1], sizes["tile_ic"][:, 1]
    vectors, filled = _vectors(width, key, hardware)
    sums = sizes["tile_ow"][:, 1] * vectors
    crowded = np.maximum(2 * sums / hardware.vector_registers, 1)
    speed = 0.7 * np.log(filled) - 0.08 * np.log2(vectors) - 0.6 * np.log(crowded)
    speed += 0.3 * np.log(np.minimum(sums / _FMAS_IN_FLIGHT, 1))
    # Channels map one to one, so a narrower input block turns vector loads into gathers.
    gather = np.where(inner % width == 0, -0.12 * np.log2(inner / width), -2.5)
    # With few products for each output, the loop over the kernel's width is much of the work.
    looped = -0.1 * (1 - sizes["unroll_kw"][:, 0])
    derived = {"sums": sums, "filled": filled, "gather": gather}
    return Hints(speed + gather + looped, sums <= 4 * hardware.vector_registers, derived)


def _x86_batch_matmul(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """Each output is a dot product of its own: steps along a vector, then a sum over its lanes."""
    (steps, width), rows, columns = sizes["tile_k"].T, sizes["tile_y"][:, 1], sizes["tile_x"][:, 1]
    vectors, filled = _vectors(width, key, hardware)
    lanes = _lanes(key, hardware)
    cycles = steps * width / (filled * lanes) + 0.6 * width * (1 + width / (2 * lanes))
    # A few outputs in a row share one factor, and hide the latency of one another's sums.
    tile = -0.1 * np.abs(np.log(rows * columns / 8)) - 0.1 * (rows > 1)
    speed = np.log(steps * width / lanes / cycles) + tile
    derived = {"vectors": vectors, "cycles": cycles, "outputs": rows * columns}
    return Hints(speed, rows * columns * width <= _MOST_PARTIAL_SUMS, derived)


def _x86_dense_pack(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    rows, depth = sizes["tile_y"][:, 2], sizes["tile_k"][:, 1]
    tile = _register_tile(rows, sizes["tile_x"][:, 2], key, hardware)
    unrolled = tile.derived["sums"] * depth
    inner = sizes["tile_inner"][:, 1]
    split = np.where((inner == 1) | (rows % inner == 0) | (inner > rows), 0, -0.3)
    speed = tile.speed + split - 0.03 * np.log2(depth)
    return Hints(
        speed, tile.viable & (unrolled <= _MOST_UNROLLED), tile.derived | {"unrolled": unrolled}
    )


def _x86_dense_nopack(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    outputs, width = sizes["tile_y"][:, 1] * sizes["tile_x"][:, 1], sizes["tile_k"][:, 1]
    tile = _register_tile(outputs, width, key, hardware)
    # Each output ends with a scalar sum over the lanes, unrolled.
    summing = -np.log1p(width / sizes["tile_k"][:, 0] / 4)
    viable = tile.viable & (outputs * width <= 4 * _MOST_UNROLLED)
    return Hints(tile.speed + summing, viable, tile.derived | {"summing": summing})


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
    shared: Values = (patch + weights) * _element_bytes(key)
    return shared


def _gpu_tiles(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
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


def _named(sizes: Sizes, role: str) -> list[Values]:
    return [size for name, size in sizes.items() if name.startswith(role)]


def _cpu_sketch(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """MetaSchedule nests two levels of output tiles, then sums, outputs, sums and outputs.

    The weights are rounded from a fit to random configs of ten layers, none in the benchmark's
    suite, on one AVX2 CPU. The cost of padding all at once is an estimate, which gave faster
    kernels for six depthwise layers, none in the suite either, on one AVX-512 CPU.
    """
    spatial, reduce = _named(sizes, "spatial"), _named(sizes, "reduce")
    outputs, lanes = np.prod(spatial, axis=0), _lanes(key, hardware)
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


def _gpu_sketch(sizes: Sizes, key: list[Any], hardware: Hardware) -> Hints:
    """As the GPU templates, with the rest in two levels. Sketches want at least a warp."""
    merged = {
        f"spatial{n}": np.column_stack([size[:, :3], size[:, 3:].prod(axis=1)])
        for n, size in enumerate(_named(sizes, "spatial"))
    }
    tiles = _gpu_tiles(merged, key, hardware)
    threads, work = tiles.derived["threads"], tiles.derived["work"]
    staged = np.prod([size[:, 1:].prod(axis=1) for size in _named(sizes, "reduce")], axis=0)
    # The least that a product's two operands take of shared memory for a block's outputs.
    shared = 2 * np.sqrt(threads * work) * staged * _element_bytes(key)
    excess = np.maximum(shared / hardware.limits["max_shared_memory_per_block"], 1)
    speed = tiles.speed - 2 * np.log(excess) - (threads < 32)
    return Hints(speed, tiles.viable, tiles.derived | {"shared": shared})


_X86: dict[str, Callable[[Sizes, list[Any], Hardware], Hints]] = {
    "conv2d_NCHWc.x86": _x86_conv2d,
    "group_conv2d_nchw.x86": _x86_conv2d,
    "depthwise_conv2d_NCHWc.x86": _x86_depthwise,
    "dense_pack.x86": _x86_dense_pack,
    "dense_nopack.x86": _x86_dense_nopack,
    "batch_matmul.x86": _x86_batch_matmul,
}


def has_cpu_hints(template: str) -> bool:
    return template in _X86


def hints_for(key: list[Any], sizes: Sizes, count: int, hardware: Hardware) -> Hints:
    try:
        if key[0] in _X86:
            return _X86[key[0]](sizes, key, hardware)
        if key[0].startswith("sketch.") and "spatial0" in sizes:
            return (_gpu_sketch if hardware.limits else _cpu_sketch)(sizes, key, hardware)
        if hardware.limits and any(size.shape[1] == 4 for size in sizes.values()):
            return _gpu_tiles(sizes, key, hardware)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        # The user's own TVM can have other knobs under this name.
        message = f"{key[0]} is searched without hints, which expect other knobs ({error!r})."
        warnings.warn(message, NoHints, stacklevel=1)
    return Hints(np.zeros(count), np.ones(count, bool), {})
