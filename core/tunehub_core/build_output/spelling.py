"""Respells a key from TVM 0.7 or later, or from a direct TOPI call, as Relay 0.19 gives it."""

import re
from typing import Any

_RENAMED = {
    "dense_small_batch.cuda": "dense_small_batch.gpu",
    "dense_large_batch.cuda": "dense_large_batch.gpu",
    "dense.rocm": "dense_large_batch.gpu",
    "matmul_default.cuda": "matmul_default.gpu",
    "conv2d_nhwc.cuda": "conv2d_nhwc.gpu",
    "dense_vnni.x86": "dense_int8.x86",
    "batch_matmul_vnni.x86": "batch_matmul_int8.x86",
}
_INT8_DTYPES = ["int8", "int8", "int32"]
_CONV2D = re.compile(r"(?:depthwise_|group_)?conv2d_(?!transpose).*")
_CONV3D = re.compile(r"conv3d_n(?:cdhw|dhwc).*")
# These default to float32 where a direct call leaves out_dtype away. The number is its position.
_OUT_DTYPE_AT = {"conv2d_nchw.cuda": 3, "conv2d_nhwc.gpu": 3, "group_conv2d_nchw.cuda": 4}


def _pair(value: Any) -> Any:
    return [value, value] if type(value) is int else value


def _sides(value: Any) -> Any:
    value = _pair(0 if value == "VALID" else value)
    return value * 2 if isinstance(value, list) and len(value) == 2 else value


def _arguments(name: str, data: list[Any], weight: list[Any], rest: list[Any]) -> list[Any]:
    """The arguments that follow the two tensors."""
    if _CONV2D.fullmatch(name) and len(rest) >= 3:
        rest = [_pair(rest[0]), _sides(rest[1]), _pair(rest[2]), *rest[3:]]
        if len(rest) == _OUT_DTYPE_AT.get(name):
            return [*rest, "float32"]
        if name.endswith("NCHWc.x86") and rest[5:] in ([], [None]) and len(rest) >= 5:
            return [*rest[:5], data[2]]
    elif name.startswith("conv2d_transpose_nchw.") and len(rest) in (3, 4):
        groups = [1] if name.endswith(".cuda") else []
        output_padding = _pair(rest[3]) if rest[3:] else [0, 0]
        return [_pair(rest[0]), _sides(rest[1]), rest[2], output_padding, *groups]
    elif _CONV3D.fullmatch(name) and len(rest) == 4 and isinstance(rest[3], str):
        return [*rest[:3], 1, rest[3]]
    elif name.startswith("dense") and len(rest) <= 2:
        bias, out_dtype = [*rest, None, None][:2]
        return [bias, out_dtype or data[2]]
    elif name.startswith("batch_matmul") and len(rest) <= 4:
        shape, out_dtype, *flags = rest + [None, None, 0, 1][len(rest) :]
        flags = [int(flag) if isinstance(flag, bool) else flag for flag in flags]
        match data[1], weight[1], flags:
            case [int(batch), rows, _], [int(other), units, _], [0, 1] if shape is None:
                shape = [max(batch, other), rows, units]
        return [shape, out_dtype or ("int32" if "_int8" in name else data[2]), *flags]
    return rest


def respell(key: list[Any]) -> list[Any]:
    match key:
        case [str(name), ["TENSOR", list(), _] as data, ["TENSOR", list(), _] as weight, *rest]:
            int8 = name == "dense.rocm" and [data[2], weight[2], *rest[1:]] == _INT8_DTYPES
            name = "dense_int8.cuda" if int8 else _RENAMED.get(name, name)
            return [name, data, weight, *_arguments(name, data, weight, rest)]
    return key
