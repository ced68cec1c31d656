from typing import Annotated, Any, Literal

from pydantic import Field

from tunehub_core.operators.base import Size
from tunehub_core.operators.convolution import Convolution, Margin, per_axis
from tunehub_core.targets import Target

_Single = Annotated[tuple[Size], per_axis(1, Size | tuple[Size])]
_Ends = tuple[Margin, Margin]
_Padding = Annotated[_Ends, per_axis(1, Margin | tuple[Margin] | _Ends, sides=2)]


class Conv1d(Convolution):
    """A 1-D convolution. The weight is OIW for layout NCW, and WIO for NWC."""

    example = "conv1d:1x80x400,128x80x3,padding=1"
    templates = r"(?:group_)?conv1d_(?:ncw|nwc)\.cuda"

    op: Literal["conv1d"] = "conv1d"
    input: tuple[Size, Size, Size]
    weight: tuple[Size, Size, Size]
    stride: _Single = (1,)
    padding: _Padding = Field((0, 0), description="Left and right.")
    dilation: _Single = (1,)
    layout: Literal["NCW", "NWC"] = "NCW"

    @classmethod
    def read_key(cls, name: str, shapes: list[list[int]], rest: list[Any]) -> dict[str, Any] | None:
        grouped = name.startswith("group_")
        match rest if grouped else [*rest[:3], 1, *rest[3:]]:
            case [[_] as stride, [_, _] as padding, [_] as dilation, groups, str(out_dtype)]:
                window = {"stride": stride, "padding": padding, "dilation": dilation}
                layout = "NCW" if "_ncw" in name else "NWC"
                if grouped == (groups != 1):
                    return {"groups": groups, "layout": layout, "out_dtype": out_dtype, **window}
        return None

    def default_key(self, target: Target) -> list[Any] | None:
        if target.kind == "llvm":
            return None
        name = f"conv1d_{self.layout.lower()}.cuda"
        if self.groups > 1:
            return self._key(f"group_{name}", *self._window, self.groups, self.out_dtype)
        return self._key(name, *self._window, self.out_dtype)
