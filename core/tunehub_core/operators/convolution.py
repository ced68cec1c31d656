"""What convolutions of any rank have in common."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tunehub_core import limits
from tunehub_core.operators.base import Product, Size

Margin = Annotated[int, Field(ge=0, le=limits.DIMENSION, strict=True)]


def per_axis(rank: int, accepted: Any, sides: int = 1) -> BeforeValidator:
    """Takes one number for all axes. With two `sides`, also one number for both ends of an axis."""

    def expand(value: Any) -> Any:
        value = [value] * rank if isinstance(value, int) else value
        return value * sides if isinstance(value, list | tuple) and len(value) == rank else value

    return BeforeValidator(expand, json_schema_input_type=accepted)


Pair = Annotated[tuple[Size, Size], per_axis(2, Size | tuple[Size, Size])]
Sides = tuple[Margin, Margin, Margin, Margin]
Padding = Annotated[Sides, per_axis(2, Margin | tuple[Margin, Margin] | Sides, sides=2)]


class Convolution(Product):
    """`padding` has the start of each axis, and then the end of each."""

    stride: tuple[Size, ...]
    padding: tuple[Margin, ...]
    dilation: tuple[Size, ...]
    groups: Size = Field(1, description="For a depthwise convolution, the number of channels.")
    layout: str

    @property
    def _spatial(self) -> str:
        return self.layout[1:].strip("C")

    @property
    def _weight_layout(self) -> str:
        return f"OI{self._spatial}" if self.layout.startswith("NC") else f"{self._spatial}IO"

    @property
    def _axes(self) -> dict[str, int]:
        names = self.layout + self._weight_layout.lower()
        return dict(zip(names, self.input + self.weight, strict=True))

    @property
    def _window(self) -> list[list[int]]:
        return [list(self.stride), list(self.padding), list(self.dilation)]

    @property
    def output(self) -> tuple[int, ...]:
        axes = self._axes
        sizes = {"N": axes["N"], "C": axes["o"]}
        for n, name in enumerate(self._spatial):
            padded = axes[name] + sum(self.padding[n :: len(self.stride)])
            reach = (axes[name.lower()] - 1) * self.dilation[n] + 1
            sizes[name] = (padded - reach) // self.stride[n] + 1
        return tuple(sizes[name] for name in self.layout)

    def _check_fit(self) -> None:
        channels, per_group, filters = (self._axes[name] for name in "Cio")
        if channels != per_group * self.groups:
            hint = f"Set groups={channels // per_group}, or check"
            raise ValueError(
                f"the input has {channels} channels, but the weight takes {per_group} in each of "
                f"{self.groups} group(s). {'Check' if channels % per_group else hint} the shapes: "
                f"layout {self.layout} takes the weight as {self._weight_layout}"
            )
        if filters % self.groups:
            raise ValueError(f"{filters} output channels do not divide into {self.groups} groups")
        if min(self.output) < 1:
            raise ValueError(
                "the kernel, with its dilation, is larger than the padded input. "
                "Add padding, or check the layout"
            )
