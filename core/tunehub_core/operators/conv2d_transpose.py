from typing import Annotated, Any, Literal

from pydantic import Field

from tunehub_core.operators.backends import backend_of
from tunehub_core.operators.base import Product, Size
from tunehub_core.operators.convolution import Margin, Padding, Pair, per_axis
from tunehub_core.targets import Target

_Margins = Annotated[tuple[Margin, Margin], per_axis(2, Margin | tuple[Margin, Margin])]


class Conv2dTranspose(Product):
    """A transposed 2-D convolution of NCHW. The weight is IOHW, with O the outputs of one group."""

    example = "conv2d_transpose:1x64x28x28,64x32x4x4,stride=2,padding=1"
    templates = r"conv2d_transpose_nchw\.(?:cuda|arm_cpu)"

    op: Literal["conv2d_transpose"] = "conv2d_transpose"
    input: tuple[Size, Size, Size, Size]
    weight: tuple[Size, Size, Size, Size]
    stride: Pair = (1, 1)
    padding: Padding = Field((0, 0, 0, 0), description="Cut from the top, left, bottom and right.")
    output_padding: _Margins = Field((0, 0), description="Added at the bottom and the right.")
    dilation: Pair = (1, 1)
    groups: Size = 1

    @property
    def output(self) -> tuple[int, ...]:
        sizes = [self.input[0], self.weight[1] * self.groups]
        for n in range(2):
            last_start = (self.input[n + 2] - 1) * self.stride[n]
            reach = (self.weight[n + 2] - 1) * self.dilation[n] + 1
            sizes.append(last_start + reach + self.output_padding[n] - sum(self.padding[n::2]))
        return tuple(sizes)

    def _check_fit(self) -> None:
        if self.input[1] != self.weight[0]:
            raise ValueError(
                f"the input has {self.input[1]} channels, but the weight takes {self.weight[0]}. "
                "Give the weight as IOHW: the input's channels come first"
            )
        if self.input[1] % self.groups:
            raise ValueError(f"{self.input[1]} channels do not divide into {self.groups} groups")
        if any(extra >= step for extra, step in zip(self.output_padding, self.stride, strict=True)):
            raise ValueError("output_padding must be less than the stride, on each axis")
        if min(self.output) < 1:
            raise ValueError("the padding is cut from the output, and leaves none. Use less")

    @classmethod
    def read_key(cls, name: str, shapes: list[list[int]], rest: list[Any]) -> dict[str, Any] | None:
        # Arm's template takes no groups.
        match [*rest, 1] if name.endswith(".arm_cpu") else rest:
            case [[int(y), int(x)], [_, _, _, _] as padding, str(out), [int(dy), int(dx)], groups]:
                window = {"stride": [y, x], "padding": padding, "output_padding": [dy, dx]}
                if dy < y and dx < x:
                    return {"groups": groups, "out_dtype": out, **window}
        return None

    def default_key(self, target: Target) -> list[Any] | None:
        if self.dilation != (1, 1) or (self.groups > 1 and target.kind == "llvm"):
            return None
        rest = [list(self.stride), list(self.padding), self.out_dtype, list(self.output_padding)]
        if target.kind != "llvm":
            return self._key("conv2d_transpose_nchw.cuda", *rest, self.groups)
        if backend_of(target) == "arm_cpu":
            return self._key("conv2d_transpose_nchw.arm_cpu", *rest)
        # x86 spreads the input out and pads it, and then does a plain convolution.
        key = self._key("conv2d_NCHWc.x86", [1, 1], [0, 0], [1, 1], "NCHW", "NCHW", self.out_dtype)
        (batch, filters, rows, columns), (channels, _, height, width) = self.output, self.weight
        key[1][1] = [batch, channels, rows + height - 1, columns + width - 1]
        key[2][1] = [filters, channels, height, width]
        return key
