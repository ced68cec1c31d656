"""The channel blocks that a config gives to a convolution's input and output."""

from typing import NamedTuple, TypeGuard

from tunehub_core.operators import Tunable
from tunehub_core.operators.conv2d import Conv2d
from tunehub_core.trials import Candidate, Template

PLAIN = 0
"""Stands for NCHW, which has no block."""

KNOBS = ("tile_ic", "tile_oc")
_FIXED_BLOCKS = {"conv2d_NCHWc_int8.cuda": 4, "group_conv2d_NCHWc_int8.cuda": 4}

Blocks = tuple[int, int]
"""The input's and the output's."""
Shape = tuple[int, int, int, int]


class Conversion(NamedTuple):
    shape: Shape
    """In NCHW."""
    dtype: str
    source: int
    result: int


def has_layout(operator: Tunable | None) -> TypeGuard[Conv2d]:
    """Whether Relay may rewrite the layout of the operator's input and output."""
    return isinstance(operator, Conv2d) and operator.layout == "NCHW"


def output_shape(conv: Conv2d) -> Shape:
    batch, channels, height, width = conv.output
    return batch, channels, height, width


def has_block_knobs(template: Template) -> bool:
    """Other templates have these knobs too, but convert inside their own kernel."""
    return "NCHWc" in template.name and {knob.name for knob in template.knobs} >= set(KNOBS)


def blocks_of(candidate: Candidate) -> Blocks:
    values = {name: value for name, _, value in candidate.config}
    if "NCHWc" in candidate.template and values.keys() >= set(KNOBS):
        inner, outer = (v[-1] if isinstance(v := values[name], list) else v for name in KNOBS)
        return inner, outer
    fixed = _FIXED_BLOCKS.get(candidate.template, PLAIN)
    return fixed, fixed


def usual_blocks(templates: list[Template]) -> Blocks:
    """Those of an untuned build."""
    return blocks_of(Candidate(template=templates[0].name, config=templates[0].fallback or []))


def offers_a_choice(templates: list[Template]) -> bool:
    """Whether an operator's configs can differ in their blocks."""
    fixed = {_FIXED_BLOCKS.get(template.name, PLAIN) for template in templates}
    return len(fixed) > 1 or any(map(has_block_knobs, templates))
