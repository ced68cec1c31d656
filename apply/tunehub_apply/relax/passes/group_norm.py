"""Rewrites a group norm that is spelled as a reshape to (batch, groups, rest), and back.

That reshape joins channels with pixels, so it would force the image back to channels first. The
operators between the two reshapes are redone on the image itself.
"""

from __future__ import annotations

from tvm import relax

from ...kernels.arithmetic import OPERATORS
from ...kernels.sizes import is_fixed, same, same_shape
from ..build import Build
from ..calls import Expr, are_floats, axes_of, changed, name_of, shape_of
from ..norms import group_mean
from ..rewriting import Block, Module, rewrite_values


class _NotAGroupNorm(Exception):
    pass


def normalize_groups_by_channel(module: Module, build: Build) -> Module:
    return rewrite_values(module, _rewrite)


def _rewrite(block: Block, call: Expr) -> Expr:
    if name_of(call) != "reshape" or not are_floats(call, call.args[0]):
        return None
    image, grouped = shape_of(call), shape_of(call.args[0])
    if len(image) < 3 or len(grouped) != 3 or not same(image[0], grouped[0]):
        return None
    if not is_fixed(image[1], grouped[1]) or image[1] % grouped[1]:
        return None
    groups, spatial = grouped[1], list(range(2, len(image)))
    done: dict[Expr, Expr] = {}

    def on_image(value: Expr) -> Expr:
        values, made = block.constant(value), block.definition(value)
        if values is not None and values.size == 1:
            return relax.const(values.reshape(()))
        if values is not None and values.shape in ((groups, 1), (1, groups, 1)):
            return relax.const(values.repeat(image[1] // groups).reshape(-1, *[1] * len(spatial)))
        if value not in done:
            done[value] = block.emit(redo(made))
        return done[value]

    def redo(made: Expr) -> Expr:
        name = name_of(made)
        if name == "reshape" and same_shape(shape_of(made.args[0]) or [], image):
            if same_shape(shape_of(made), grouped):
                return made.args[0]
        elif name == "mean" and made.attrs.keepdims and axes_of(made.attrs.axis, 3) == [2]:
            if same_shape(shape_of(made.args[0]) or [], grouped):
                return group_mean(block, on_image(made.args[0]), 1, spatial, groups)
        elif name in OPERATORS:
            return changed(made, [on_image(argument) for argument in made.args])
        raise _NotAGroupNorm

    try:
        return on_image(call.args[0])
    except _NotAGroupNorm:  # What it has emitted is unused, and so is removed.
        return None
