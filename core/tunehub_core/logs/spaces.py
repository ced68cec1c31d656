"""The values that each knob of TVM 0.19's common templates can take for a shape.

Where no worker can build an imported record, this is all that vouches for it. A test holds these
spaces equal to TVM's own.
"""

import functools
import json
import math
from collections.abc import Callable
from typing import Any

from tunehub_core.build_output import current_key, original_key
from tunehub_core.logs.competing_keys import operator_if_any
from tunehub_core.operators import BatchMatmul, Conv2d, Dense
from tunehub_core.operators.conv2d_transpose import Conv2dTranspose
from tunehub_core.targets import Target
from tunehub_core.trials import Config

Knob = Callable[[str, Any], bool]
"""Tells whether a kind of knob and a value, as a log has them, are among a knob's choices."""
Space = dict[str, Knob]

_WIDEST_X86_ROW = 64


def _split(length: int, parts: int, most: float = math.inf) -> Knob:
    """Tiles that divide the axis. `most` limits the innermost."""

    def takes(kind: str, sizes: Any) -> bool:
        if kind != "sp" or len(sizes) != parts:
            return False
        outer, remainder = divmod(length, math.prod(sizes[1:]))
        return not remainder and sizes[0] in (-1, outer) and sizes[-1] <= most

    return takes


def _one_of(*values: object, kind: str = "ot") -> Knob:
    return lambda given_kind, value: given_kind == kind and value in values


def _annotations(axes: int, *words: str) -> Knob:
    return lambda kind, given: (
        kind == "an" and len(given) == axes and set(given) <= {*words} and given.count("vec") < 2
    )


def _splits(parts: int, **lengths: int) -> Space:
    return {f"tile_{axis}": _split(length, parts) for axis, length in lengths.items()}


def _unrolling(target: Target, *steps: int) -> Space:
    explicit = _one_of(1) if target.kind == "rocm" else _one_of(0, 1)
    return {"auto_unroll_max_step": _one_of(*steps), "unroll_explicit": explicit}


def _gpu_conv2d(template: str, conv: Conv2d, target: Target) -> Space | None:
    batch, filters, rows, columns = conv.output
    _, channels, height, width = conv.weight
    image, window = _splits(4, y=rows, x=columns), _splits(2, rc=channels, ry=height, rx=width)
    match template:
        case "conv2d_nchw.cuda":
            return _splits(4, f=filters) | image | window | _unrolling(target, 0, 512, 1500)
        case "depthwise_conv2d_nchw.cuda":
            return _splits(4, f=filters) | image | _unrolling(target, 0, 256, 1500)
        case "group_conv2d_nchw.cuda":
            groups = _splits(4, n=batch, f=filters // conv.groups) | _splits(2, g=conv.groups)
            options = _unrolling(target, 0, 512, 1500) | {"fuse_yx": _one_of(0, 1)}
            return groups | image | window | options
        case "conv2d_nchw_winograd.cuda":
            side = 2 if conv.input[2] % 8 else 4
            tiles = batch * math.ceil(rows / side) * math.ceil(columns / side)
            whole = _one_of([-1, 1, 1, 1], [(side + height - 1) ** 2, 1, 1, 1], kind="sp")
            products = _splits(4, y=filters, x=tiles) | _splits(2, rc=channels)
            return {"tile_b": whole} | products | _unrolling(target, 0, 128, 1500)
    return None


def _cpu_conv2d(template: str, conv: Conv2d) -> Space | None:
    _, filters, rows, columns = conv.output
    blocks = _splits(2, ic=conv.input[1], oc=filters)
    row, unroll = _split(columns, 2, _WIDEST_X86_ROW), {"unroll_kw": _one_of(True, False)}
    spatial = _annotations(3, "none", "unroll", "vec")
    match template:
        case "conv2d_NCHWc.x86":
            powers = [[-1, 2**n] for n in range(7) if 2**n <= columns]
            ragged = _one_of(*powers, kind="sp")
            last = {"tile_oh": _one_of(1, min(rows, 2))} if conv.weight[2:] == (1, 1) else unroll
            return blocks | {"tile_ow": lambda *knob: row(*knob) or ragged(*knob)} | last
        case "depthwise_conv2d_NCHWc.x86":
            return blocks | {"tile_ow": row} | unroll
        case "depthwise_conv2d_nchw.arm_cpu":
            return _splits(2, c=filters, h=rows, w=columns) | {"ann": spatial}
        case "conv2d_nchw_spatial_pack.arm_cpu":
            orders = [[*range(7), *inner] for inner in ([7, 8, 9], [9, 7, 8])]
            return _splits(2, co=filters, oh=rows, ow=columns) | {
                "reorder_0": _one_of(*orders, kind="re"),
                "ann_reduce": _annotations(2, "none", "unroll"),
                "ann_spatial": spatial,
            }
    return None


def _product(template: str, product: Dense | BatchMatmul, target: Target) -> Space | None:
    rows, units = product.output[-2:]
    features = _splits(2, k=product.input[-1])
    match template:
        case "dense_small_batch.gpu":
            return features
        case "dense_nopack.x86" | "batch_matmul.x86":
            return _splits(2, y=rows, x=units) | features
        case "dense_pack.x86":
            return _splits(3, y=rows, x=units) | features | {"tile_inner": _split(rows, 2, 16)}
        case "batch_matmul.cuda":
            return _splits(3, y=rows, x=units) | features | _unrolling(target, 8, 16, 32, 64)
    return None


def _transposed(target: Target, channels: int, **outputs: int) -> Space:
    return _splits(4, **outputs) | _splits(3, rc=channels) | _unrolling(target, 64, 512, 1500)


@functools.lru_cache(maxsize=4096)
def _space(key_as_json: str, target: Target) -> Space | None:
    if not (operator := operator_if_any(key := json.loads(key_as_json))):
        return None
    key = current_key(key, None)
    if key != original_key(key):  # Its layout fixes some of its knobs.
        return None
    match operator, key:
        case Conv2d(layout="NCHW"), [template, *_]:
            return _gpu_conv2d(template, operator, target) or _cpu_conv2d(template, operator)
        case Dense() | BatchMatmul(), [template, *_]:
            return _product(template, operator, target)
        case Conv2dTranspose(groups=1), ["conv2d_transpose_nchw.cuda", *_]:
            n, f, y, x = operator.output
            tiles = _transposed(target, operator.input[1], n=n, f=f, y=y, x=x)
            return tiles | {"fuse_yx": _one_of(0, 1)}
        case _, [
            "conv1d_transpose_nchw.cuda",
            [_, [_, int(channels), int(width)], _],
            [_, [_, int(f), int(window)], _],
            [int(stride)],
            [int(padding)],
            _,
            [int(extra)],
        ]:
            x = (width - 1) * stride + window - 2 * padding + extra
            return _transposed(target, channels, n=1, f=f, x=x)  # It never tiles the batch.
    return None


def why_outside_space(key: list[Any], config: Config, target: Target) -> str | None:
    """For a config that is well formed. None if TVM's own search could have proposed it."""
    if not (space := _space(json.dumps(key), target)):
        return f"only a build can tell whether it suits this {key[0]} workload"
    given = {name: knob for name, *knob in config}
    for name, takes in space.items():
        if name not in given or not takes(*given[name]):
            return f"its {name} is not among the template's choices for this shape"
    return None
