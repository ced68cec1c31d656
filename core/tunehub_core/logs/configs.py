"""Checks a logged config, since a knob that is missing or misshapen crashes the user's build."""

import math
import re
from typing import Any

from tunehub_core import limits
from tunehub_core.logs.report import Unusable
from tunehub_core.logs.tiles import why_misfit
from tunehub_core.operators.keys import tensors_of
from tunehub_core.trials import Config

_WORD = re.compile(r"[\w.+\-]{1,100}", re.ASCII)
_MOST_KNOBS = 100
_MOST_DEPTH = 3

_UNROLL = "auto_unroll_max_step unroll_explicit"
_X86_CONV = "tile_ic/2 tile_oc/2 tile_ow/2"
_GPU_TILES = "tile_f/4 tile_y/4 tile_x/4"
_WINDOW = "tile_rc/2 tile_ry/2 tile_rx/2"
_WINOGRAD = f"tile_b/4 tile_y/4 tile_x/4 tile_rc/2 {_UNROLL}"
_ARM_PACK = "tile_co/2 tile_oh/2 tile_ow/2 ann_reduce/an ann_spatial/an"

# The knobs of the common templates in TVM 0.19. NAME is a number, NAME/N a split into N parts,
# NAME/re an order and NAME/an an annotation.
KNOBS = {
    "dense_pack.x86": "tile_y/3 tile_x/3 tile_k/2 tile_inner/2",
    "dense_nopack.x86": "tile_y/2 tile_x/2 tile_k/2",
    "batch_matmul.x86": "tile_y/2 tile_x/2 tile_k/2",
    "conv2d_NCHWc.x86": f"{_X86_CONV} unroll_kw",
    "conv2d_NCHWc_int8.x86": f"{_X86_CONV} unroll_kw",
    "depthwise_conv2d_NCHWc.x86": f"{_X86_CONV} unroll_kw",
    "group_conv2d_nchw.x86": f"{_X86_CONV} unroll_kw",
    "conv2d_nchw.cuda": f"{_GPU_TILES} {_WINDOW} {_UNROLL}",
    "conv2d_nchw_winograd.cuda": _WINOGRAD,
    "conv2d_nchw_winograd_without_weight_transform.cuda": _WINOGRAD,
    "depthwise_conv2d_nchw.cuda": f"{_GPU_TILES} {_UNROLL}",
    "group_conv2d_nchw.cuda": f"tile_n/4 tile_g/2 {_GPU_TILES} {_WINDOW} {_UNROLL} fuse_yx",
    "conv2d_nhwc.gpu": "tile_n tile_c num_thread_n num_thread_c vthread_n vthread_c step vectorize",
    "conv2d_transpose_nchw.cuda": f"tile_n/4 {_GPU_TILES} tile_rc/3 {_UNROLL} fuse_yx",
    "conv1d_transpose_nchw.cuda": f"tile_n/4 tile_f/4 tile_x/4 tile_rc/3 {_UNROLL}",
    "dense_small_batch.gpu": "tile_k/2",
    "dense_large_batch.gpu": "tile_x/4 tile_y/4 tile_k/3",
    "batch_matmul.cuda": f"tile_y/3 tile_x/3 tile_k/2 {_UNROLL}",
    "conv2d_nchw_spatial_pack.arm_cpu": f"{_ARM_PACK} reorder_0/re",
    "conv2d_nhwc_spatial_pack.arm_cpu": f"{_ARM_PACK} reorder_conv/re compat",
    "conv2d_nchw_winograd.arm_cpu": "tile_p/2 tile_k/2 tile_c/2 ann_reduce/an ann_spatial/an",
    "depthwise_conv2d_nchw.arm_cpu": "tile_c/2 tile_h/2 tile_w/2 ann/an",
}
# Knobs that a template has gained, with the value that turns the new step off.
_GAINED: dict[str, list[Any]] = {
    "dense_pack.x86": ["tile_inner", "sp", [-1, 1]],
    "conv2d_nhwc.gpu": ["vectorize", "ot", 1],
}


def _is_plain(value: object, depth: int = 0) -> bool:
    match value:
        case list():
            return depth < _MOST_DEPTH and all(_is_plain(item, depth + 1) for item in value)
        case str():
            return value.isascii()
        case float():
            return math.isfinite(value)
        case int():
            return abs(value) < 2**63
    return value is None


def _are_whole(values: list[Any], least: int) -> bool:
    return all(type(value) is int and least <= value <= limits.DIMENSION for value in values)


def _form(kind: object, value: object) -> str | None:
    """As KNOBS writes it after the name, `other` for any other option, or None if it is broken."""
    match kind, value:
        case "sp", [outer, *inner] if _are_whole([outer], -1) and _are_whole(inner, 1):
            return str(1 + len(inner))
        case "re", list(order) if _are_whole(order, 0):
            return "re"
        case "an", list(words) if all(isinstance(w, str) and _WORD.fullmatch(w) for w in words):
            return "an"
        case "ot", _ if _is_plain(value):
            return "" if isinstance(value, int) else "other"
    return None


def _needed(key: list[Any]) -> list[str]:
    knobs = KNOBS.get(key[0], "")
    if key[0].startswith("conv2d_NCHWc"):
        match tensors_of(key):
            case [_, ((_, _, 1, 1, *_), _), *_]:
                knobs = knobs.replace("unroll_kw", "tile_oh")
    return knobs.split()


def usable_config(key: list[Any], logged: object) -> Config:
    """The config for a key of TVM 0.19, with any knob that its template has gained since."""
    broken = Unusable("damaged", "The config is not a list of knobs. Copy the log again.")
    if not isinstance(logged, list) or len(logged) > _MOST_KNOBS:
        raise broken
    forms = {}
    for knob in logged:
        match knob:
            case [str(name), kind, value] if name.isascii() and name not in forms:
                forms[name] = _form(kind, value)
            case _:
                raise broken
    if None in forms.values():
        raise broken
    config = logged
    if (gained := _GAINED.get(key[0])) and gained[0] not in forms:
        config, forms[gained[0]] = [*logged, gained], _form(*gained[1:])
    for knob in _needed(key):
        name, _, form = knob.partition("/")
        if forms.get(name) != form:
            fault = "has another form of" if name in forms else "lacks"
            raise Unusable(
                "config",
                f"This {key[0]} config {fault} the knob {name}, so TVM 0.19 cannot build it. "
                "Tune the workload again.",
            )
    if misfit := why_misfit(key, config):
        raise Unusable("config", misfit)
    return config
