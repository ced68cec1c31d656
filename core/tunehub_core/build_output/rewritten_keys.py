"""Turns the key of a layout-rewritten operator back into the key that the rewrite started from.

TVM chooses the new layout from the original's record and uses that record for the rewritten
operator too, so the original is the one to tune.
"""

import re
from typing import Any

_PRETRANSFORMED = "_without_weight_transform"
_ON_TEXTURES = re.compile(r"(?:depthwise_)?conv2d_(?:nchwc|nhwc)\.image2d")


def _sizes(shape: list[Any]) -> bool:
    return all(type(size) is int and size > 0 for size in shape)


def _original_weight(name: str, data: list[int], weight: list[int]) -> list[int] | None:
    backend = name.rpartition(".")[2]
    match weight:
        case [outer, features, inner] if name == "dense_pack.x86":
            return [outer * inner, features]
        case [o, i, h, w, first, second] if "conv2d_NCHWc" in name and len(data) == 5:
            inner_o, inner_i = (first, second) if backend == "cuda" else (second, first)
            return [o * inner_o, i * inner_i, h, w]
        case [o, i, h, w, inner_i, inner_o, lanes] if "NCHWc_int8" in name and len(data) == 5:
            return [o * inner_o, i * inner_i * lanes, h, w]
        case [o, i, h, w, inner_o] if "conv2d_nchw_spatial_pack" in name:
            return [o * inner_o, i, h, w]
        case [h, w, o, i, inner_o] if name == "conv2d_nchw_winograd.arm_cpu":
            return [o * inner_o, i, h - 3, w - 3]
        case [h, w, i, o] if name.endswith(f"{_PRETRANSFORMED}.cuda") and len(data) == 4:
            channels_last = name.startswith("conv2d_nhwc")
            tile = 2 if data[1 if channels_last else 2] % 8 else 4
            kernel = [h - tile + 1, w - tile + 1]
            return [*kernel, i, o] if channels_last else [o, i, *kernel]
    return None


def _without_textures(name: str, data: list[int], weight: list[int]) -> list[list[int]]:
    """Adreno's tensors, less the blocks of four that Relay splits from their channels."""
    last = "nhwc" in name
    filters = 0 if not last else 2 if name.startswith("depthwise") else 3
    shapes = [data[:4], weight[:4]]
    shapes[0][3 if last else 1] *= data[4] if data[4:] else 1
    shapes[1][filters] *= weight[4]
    return shapes


def original_key(key: list[Any]) -> list[Any]:
    """The key before layout rewriting. Any other key comes back as it is."""
    match key:
        case ["dense_gemm.arm_cpu" as name, first, ["TENSOR", [k, n], wtype], None, out, 0, 0]:
            return [name, first, ["TENSOR", [n, k], wtype], None, out]
        case [str(name), ["TENSOR", list(data), dtype], ["TENSOR", list(packed), wtype], *rest] if (
            _ON_TEXTURES.fullmatch(name)
            and len(packed) == 5 <= len(data) + 1
            and _sizes(data + packed)
        ):
            data, plain = _without_textures(name, data, packed)
            return [name, ["TENSOR", data, dtype], ["TENSOR", plain, wtype], *rest]
        case [str(name), ["TENSOR", [*_, i], _] as first, [_, _, wtype], *rest, [h, w], o] if (
            name.endswith("_without_transform.arm_cpu")
        ):
            second = ["TENSOR", [h, w, i, o], wtype]
            return [name.replace("_without_transform", ""), first, second, *rest]
        case [str(name), ["TENSOR", list(data), dtype], ["TENSOR", list(packed), wtype], *rest]:
            weight = _original_weight(name, data, packed) if _sizes(data + packed) else None
            if weight is None or not _sizes(weight):
                return key
            if len(data) == 5:
                data = [data[0], data[1] * data[4], data[2], data[3]]
                rest = ["NCHW" if str(a).startswith("NCHW") else a for a in rest]
                if name.startswith("conv2d") and data[1] != weight[1]:
                    return key  # Grouped: only a model that is written in this layout gives it.
            tensors = [["TENSOR", data, dtype], ["TENSOR", weight, wtype]]
            return [name.replace(_PRETRANSFORMED, ""), *tensors, *rest]
    return key
