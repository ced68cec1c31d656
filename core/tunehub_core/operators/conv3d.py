from typing import Annotated, Any, Literal

from pydantic import Field

from tunehub_core.operators.base import Size
from tunehub_core.operators.convolution import Convolution, Margin, per_axis
from tunehub_core.targets import Target

_Triple = Annotated[tuple[Size, Size, Size], per_axis(3, Size | tuple[Size, Size, Size])]
_Faces = tuple[Margin, Margin, Margin, Margin, Margin, Margin]
_Padding = Annotated[_Faces, per_axis(3, Margin | tuple[Margin, Margin, Margin] | _Faces, sides=2)]


class Conv3d(Convolution):
    """A 3-D convolution. The weight is OIDHW for layout NCDHW, and DHWIO for NDHWC."""

    example = "conv3d:1x16x8x28x28,32x16x3x3x3,padding=1"
    templates = r"conv3d_(?:ncdhw|ndhwc)\.(?:x86|cuda)|conv3d_ncdhw_winograd\.cuda"

    op: Literal["conv3d"] = "conv3d"
    input: tuple[Size, Size, Size, Size, Size]
    weight: tuple[Size, Size, Size, Size, Size]
    stride: _Triple = (1, 1, 1)
    padding: _Padding = Field((0,) * 6, description="Front, top, left, back, bottom and right.")
    dilation: _Triple = (1, 1, 1)
    layout: Literal["NCDHW", "NDHWC"] = "NCDHW"

    @classmethod
    def read_key(cls, name: str, shapes: list[list[int]], rest: list[Any]) -> dict[str, Any] | None:
        match rest:
            case [[_, _, _] as stride, list(padding), [_, _, _] as dilation, groups, str(out)]:
                window = {"stride": stride, "padding": padding, "dilation": dilation}
                layout = "NCDHW" if "_ncdhw" in name else "NDHWC"
                if len(padding) == 6:
                    return {"groups": groups, "layout": layout, "out_dtype": out, **window}
        return None

    def default_key(self, target: Target) -> list[Any]:
        name = f"conv3d_{self.layout.lower()}.{'x86' if target.kind == 'llvm' else 'cuda'}"
        return self._key(name, *self._window, self.groups, self.out_dtype)
