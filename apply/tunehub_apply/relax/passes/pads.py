"""Makes a pad of zeros part of the convolution that follows it."""

from __future__ import annotations

from ..build import Build
from ..calls import Expr, changed, ints, name_of
from ..layers import workload_of
from ..rewriting import Block, Module, rewrite_values


def fold_pads(module: Module, build: Build) -> Module:
    def fold(block: Block, call: Expr) -> Expr:
        if name_of(call) not in ("nn.conv1d", "nn.conv2d") or not workload_of(call, build.cpu):
            return None
        pad = block.made_by(call.args[0], "nn.pad")
        if pad is None or (pad.attrs.pad_mode, pad.attrs.pad_value) != ("constant", 0):
            return None
        layout, widths = str(call.attrs.data_layout), ints(pad.attrs.pad_width)
        before, after = dict(zip(layout, widths[::2])), dict(zip(layout, widths[1::2]))
        if min(widths) < 0 or any(side[axis] for side in (before, after) for axis in "NC"):
            return None
        added = [side[axis] for side in (before, after) for axis in "HW" if axis in layout]
        padding = [own + more for own, more in zip(ints(call.attrs.padding), added)]
        return changed(call, [pad.args[0], call.args[1]], padding=padding)

    return rewrite_values(module, fold)
