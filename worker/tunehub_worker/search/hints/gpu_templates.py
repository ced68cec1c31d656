"""The kernel that each of AutoTVM's tiled GPU templates makes of its knobs."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tunehub_core.operators.keys import tensors_of
from tunehub_worker.search.hints.base import Sizes, element_bytes
from tunehub_worker.search.hints.gpu_kernel import THREADS, Index, Kernel, Operand
from tunehub_worker.search.space import Values

Key = list[Any]

# The products that one int8 instruction sums.
_DP4A = 4


def _constant(sizes: Sizes, *split: float) -> Values:
    return np.tile(np.array(split, float), (len(next(iter(sizes.values()))), 1))


def _splits(sizes: Sizes, *names: str) -> Sizes:
    return {name: sizes[f"tile_{name}"] for name in names}


def _stages(split: Values, inner: int = 1) -> Values:
    return np.column_stack([split[:, 0], split[:, 1:].prod(axis=1) * inner])


def _shapes(key: Key) -> list[tuple[int, ...]]:
    return [shape for shape, _ in tensors_of(key)]


def _window(axes: str, strides: Any = 1, dilation: Any = 1) -> list[Index]:
    steps = (np.broadcast_to(step, len(axes)).tolist() for step in (strides, dilation))
    return [{a: stride, f"r{a}": gap} for a, stride, gap in zip(axes, *steps, strict=True)]


def _convolution(axes: Sizes, sums: Sizes, window: list[Index], key: Key) -> Kernel:
    """Channels first. The batch is either among the axes, or has a block for each image."""
    images: Operand = [{"n": 1}] if "n" in axes else []
    taps: Operand = [{axis: 1} for index in window for axis in index if axis in sums]
    operands = [[*images, {"rc": 1}, *window], [{"f": 1}, {"rc": 1}, *taps]]
    batch = 1 if images else _shapes(key)[0][0]
    return Kernel(axes, sums, operands, element_bytes(key), batch, axes["f"][:, THREADS])


def _fused_z(sizes: Sizes) -> Values:
    images, channels = sizes["tile_n"][:, THREADS], sizes["tile_f"][:, THREADS]
    return np.asarray(images * np.where(sizes["fuse_yx"][:, 0], 1, channels))


def _conv2d(sizes: Sizes, key: Key) -> Kernel:
    window = _window("yx", key[3], key[5])
    return _convolution(_splits(sizes, *"fyx"), _splits(sizes, "rc", "ry", "rx"), window, key)


def _deformable_conv2d(sizes: Sizes, key: Key) -> Kernel:
    """It stages a sample for each tap of each output."""
    window: list[Index] = [{"ry": 1}, {"rx": 1}, {"y": 1}, {"x": 1}]
    return _convolution(_splits(sizes, *"fyx"), _splits(sizes, "rc", "ry", "rx"), window, key)


def _correlation(sizes: Sizes, key: Key) -> Kernel:
    """At least: the second patch also grows with the block's displacements."""
    kernel = _convolution(_splits(sizes, *"fyx"), _splits(sizes, "rc", "ry", "rx"), [], key)
    return replace(kernel, operands=[[{"rc": 1}, *_window("yx", key[5])]] * 2)


def _depthwise(sizes: Sizes, key: Key) -> Kernel:
    data, (_, multiplier, height, width) = _shapes(key)[:2]
    axes = _splits(sizes, *"fyx")
    sums = {"ry": _constant(sizes, 1, height), "rx": _constant(sizes, 1, width)}
    operands = [[{"f": 1}, *_window("yx", key[3], key[5])], [{"f": 1}, {"ry": 1}, {"rx": 1}]]
    channels = axes["f"][:, 1:].prod(axis=1)
    buffers: list[Values | float] = [np.ceil(channels / multiplier) / channels, 1]
    z = axes["f"][:, THREADS]
    return Kernel(axes, sums, operands, element_bytes(key), data[0], z, buffers=buffers)


def _grouped(kernel: Kernel, sizes: Sizes) -> Kernel:
    groups = np.column_stack([sizes["tile_g"], _constant(sizes, 1, 1)])
    operands = [[{"g": 1}, *operand] for operand in kernel.operands]
    return replace(kernel, axes={"g": groups} | kernel.axes, operands=operands)


def _group_conv2d(sizes: Sizes, key: Key) -> Kernel:
    # The template splits each of the two axes by the other's knob.
    height, width = _shapes(key)[1][2:]
    sums = {"rc": sizes["tile_rc"], "ry": sizes["tile_rx"], "rx": sizes["tile_ry"]}
    sums |= {"ry": np.minimum(sums["ry"], height), "rx": np.minimum(sums["rx"], width)}
    kernel = _convolution(_splits(sizes, *"nfyx"), sums, _window("yx", key[3], key[5]), key)
    return replace(_grouped(kernel, sizes), threads_z=_fused_z(sizes))


def _conv2d_int8(sizes: Sizes, key: Key) -> Kernel:
    """Its knobs count channels in fours."""
    axes, sums = _splits(sizes, *"nfyx"), _splits(sizes, "rc", "ry", "rx")
    axes["f"], sums["rc"] = axes["f"] * [1, 1, 1, _DP4A], sums["rc"] * [1, _DP4A]
    kernel = _convolution(axes, sums, _window("yx", key[3], key[5]), key)
    buffers = [1 + sizes[f"{operand}_double_buffer"][:, 0] for operand in ("AA", "WW")]
    kernel = replace(kernel, threads_z=_fused_z(sizes), buffers=buffers)
    return _grouped(kernel, sizes) if "tile_g" in sizes else kernel


def _one_tap_a_stage(sizes: Sizes, key: Key, axes: str, strides: Any, taps: int) -> Kernel:
    sums = {"rc": _stages(sizes["tile_rc"]), "taps": _constant(sizes, taps, 1)}
    window = [{axis: int(np.ravel(strides)[0])} for axis in axes if axis in "yx"]
    return replace(_convolution(_splits(sizes, *axes), sums, window, key), threads_z=1)


def _conv1d(sizes: Sizes, key: Key, axes: str) -> Kernel:
    weight = _shapes(key)[1]
    return _one_tap_a_stage(sizes, key, axes, key[3], weight[2] if axes == "nfx" else weight[0])


def _conv2d_transpose(sizes: Sizes, key: Key) -> Kernel:
    kernel = _one_tap_a_stage(sizes, key, "nfyx", 1, math.prod(_shapes(key)[1][2:]))
    return replace(kernel, threads_z=_fused_z(sizes))


def _conv3d(
    sizes: Sizes, key: Key, channels_last: bool = False, transposed: bool = False
) -> Kernel:
    axes, sums = _splits(sizes, *"fdyx"), _splits(sizes, "rc", "rd", "ry", "rx")
    # The template takes the choices for the kernel's depth from its height.
    sums["rd"] = np.minimum(sums["rd"], _shapes(key)[1][0 if channels_last else 2])
    window = _window("dyx") if transposed else _window("dyx", key[3], key[5])
    z = axes["f"][:, THREADS] * axes["d"][:, THREADS]
    return replace(_convolution(axes, sums, window, key), threads_z=z)


def _product(rows: Values, columns: Values, k: Values, key: Key, along_k: Any = (1, 1)) -> Kernel:
    """`along_k` says for each operand whether the reduction is its last dimension."""
    operands: list[Operand] = [
        [{axis: 1}, {"k": 1}][:: 1 if is_last else -1]
        for axis, is_last in zip("yx", along_k, strict=True)
    ]
    return Kernel({"y": rows, "x": columns}, {"k": k}, operands, element_bytes(key))


def _winograd(sizes: Sizes, key: Key, along_k: tuple[int, int] = (0, 0)) -> Kernel:
    """Only its batch of products has knobs."""
    depth = _stages(sizes["tile_rc"])
    kernel = _product(sizes["tile_y"], sizes["tile_x"], depth, key, along_k)
    return replace(kernel, batch=sizes["tile_b"][:, 0].max(initial=1))


def _batch_matmul(sizes: Sizes, key: Key) -> Kernel:
    rows, columns = (np.insert(sizes[name], 1, 1, axis=1) for name in ("tile_y", "tile_x"))
    transpose_a, transpose_b = key[5:7] if len(key) > 6 else (False, True)
    kernel = _product(rows, columns, sizes["tile_k"], key, (not transpose_a, transpose_b))
    return replace(kernel, batch=_shapes(key)[0][0])


def _dense_large_batch(sizes: Sizes, key: Key) -> Kernel:
    kernel = _product(sizes["tile_y"], sizes["tile_x"], _stages(sizes["tile_k"]), key)
    # It loads with a square of threads, and cannot double-buffer a sum that has only one stage.
    is_square = sizes["tile_y"][:, THREADS] == sizes["tile_x"][:, THREADS]
    builds = is_square & (kernel.sums["k"][:, 0] > 1)
    return replace(kernel, stored_along="y", buffers=[2, 2], builds=builds)


def _int8_depth(sizes: Sizes, key: Key) -> Values:
    return _stages(sizes["tile_k"], 16 if _shapes(key)[0][-1] % 16 == 0 else _DP4A)


def _dense_int8(sizes: Sizes, key: Key) -> Kernel:
    return _product(sizes["tile_y"], sizes["tile_x"], _int8_depth(sizes, key), key)


def _batch_matmul_int8(sizes: Sizes, key: Key) -> Kernel:
    kernel = _product(sizes["tile_m"], sizes["tile_n"], _int8_depth(sizes, key), key)
    batch, operands = sizes["tile_f"], [[{"b": 1}, *operand] for operand in kernel.operands]
    axes = {"b": batch} | kernel.axes
    return replace(kernel, axes=axes, operands=operands, threads_z=batch[:, THREADS])


def _conv2d_hwcn(sizes: Sizes, key: Key) -> Kernel:
    (height, width, *_), (*taps, channels, _) = _shapes(key)[:2]
    steps = _constant(sizes, math.prod(taps) * math.ceil(channels / 8), min(channels, 8))
    kernel = _product(sizes["tile_fi"], sizes["tile_ni"], steps, key, (0, 0))
    return replace(kernel, batch=height * width / np.broadcast_to(key[3], 2).prod())


KERNELS: dict[str, Callable[[Sizes, Key], Kernel]] = {
    "batch_matmul.cuda": _batch_matmul,
    "batch_matmul_int8.cuda": _batch_matmul_int8,
    "conv1d_ncw.cuda": partial(_conv1d, axes="nfx"),
    "conv1d_nwc.cuda": partial(_conv1d, axes="nxf"),
    "conv2d_hwcn.cuda": _conv2d_hwcn,
    "conv2d_nchw.cuda": _conv2d,
    "conv2d_nchw_winograd.cuda": _winograd,
    "conv2d_NCHWc_int8.cuda": _conv2d_int8,
    "conv2d_nhwc_winograd_direct.cuda": partial(_winograd, along_k=(1, 0)),
    "conv2d_transpose_nchw.cuda": _conv2d_transpose,
    "conv3d_ncdhw.cuda": _conv3d,
    "conv3d_ncdhw_winograd.cuda": _winograd,
    "conv3d_ndhwc.cuda": partial(_conv3d, channels_last=True),
    "conv3d_transpose_ncdhw.cuda": partial(_conv3d, transposed=True),
    "correlation_nchw.cuda": _correlation,
    "deformable_conv2d_nchw.cuda": _deformable_conv2d,
    "dense_int8.cuda": _dense_int8,
    "dense_large_batch.gpu": _dense_large_batch,
    "depthwise_conv2d_nchw.cuda": _depthwise,
    "group_conv1d_ncw.cuda": partial(_conv1d, axes="nfx"),
    "group_conv1d_nwc.cuda": partial(_conv1d, axes="nxf"),
    "group_conv2d_nchw.cuda": _group_conv2d,
    "group_conv2d_NCHWc_int8.cuda": _conv2d_int8,
}
