"""Checks a config's tiles against its shape.

Where a template packs a tensor by a tile, one that does not divide its axis fails the user's build
or drops the remainder from the result. Other splits only cut loops, and TopHub has ragged ones.
"""

import functools
import json
import math
from collections.abc import Callable
from typing import Any

from tunehub_core.logs.competing_keys import operator_if_any
from tunehub_core.operators.base import Product
from tunehub_core.trials import Config

_WINOGRAD_TILE = 4


def _axis(tensor: str, number: int) -> Callable[[Product], int]:
    return lambda operator: getattr(operator, tensor)[number]


def _winograd_tiles(operator: Product) -> int:
    batch, _, *image = operator.output
    return batch * math.prod(math.ceil(size / _WINOGRAD_TILE) for size in image)


_CHANNELS = {"tile_ic": _axis("input", 1), "tile_oc": _axis("output", 1)}

AXES = {
    "dense_pack.x86": {"tile_x": _axis("output", 1)},
    "dense_nopack.x86": {"tile_k": _axis("input", 1)},
    "conv2d_NCHWc.x86": _CHANNELS,
    "conv2d_NCHWc_int8.x86": _CHANNELS,
    "depthwise_conv2d_NCHWc.x86": _CHANNELS,
    "group_conv2d_nchw.x86": _CHANNELS,
    "conv2d_nchw_spatial_pack.arm_cpu": {
        "tile_co": _axis("output", 1),
        "tile_oh": _axis("output", 2),
        "tile_ow": _axis("output", 3),
    },
    "conv2d_nhwc_spatial_pack.arm_cpu": {
        "tile_oh": _axis("output", 1),
        "tile_ow": _axis("output", 2),
        "tile_co": _axis("output", 3),
    },
    "conv2d_nchw_winograd.arm_cpu": {"tile_k": _axis("output", 1), "tile_p": _winograd_tiles},
}


@functools.lru_cache(maxsize=4096)
def _lengths(key_as_json: str) -> dict[str, int]:
    key = json.loads(key_as_json)
    if not isinstance(operator := operator_if_any(key), Product):
        return {}
    return {knob: length(operator) for knob, length in AXES[key[0]].items()}


def axis_lengths(key: list[Any]) -> dict[str, int]:
    """By knob, for the splits that must be even."""
    return _lengths(json.dumps(key)) if key[0] in AXES else {}


def why_misfit(key: list[Any], config: Config) -> str | None:
    """For a config that is well formed."""
    lengths = axis_lengths(key)
    for name, kind, sizes in config:
        if kind == "sp" and name in lengths and lengths[name] % (tile := sizes[-1]):
            return (
                f"The tiles of this {key[0]} config do not divide its shape: {name} is {tile}, on "
                f"an axis of {lengths[name]}. A build would fail or be wrong. Tune the workload "
                "again."
            )
    return None
