from typing import Any, Literal

from pydantic import Field

from tunehub_core.operators.backends import backend_of, fills_tensor_cores, has_sse42, is_aarch64
from tunehub_core.operators.base import BYTES, Size
from tunehub_core.operators.convolution import Convolution, Padding, Pair
from tunehub_core.targets import Target


class Conv2d(Convolution):
    """A 2-D convolution. The weight is OIHW for layout NCHW, and HWIO for NHWC."""

    example = "conv2d:1x64x56x56,64x64x3x3,stride=1,padding=1"
    templates = (
        r"(?:group_|depthwise_)?conv2d_(?:nchw|NCHWc|NCHWc_int8)\.\w+"
        r"|conv2d_nchw_(?:winograd|spatial_pack)\.(?!image2d)\w+"
        r"|conv2d_nhwc(?:_spatial_pack|_tensorcore|_winograd_(?:direct|tensorcore))?\.(?!image2d)\w+"
        r"|conv2d_NHWC_(?:hybrid(?:_S[VM]E)?|quantized_(?:native|interleaved))\.arm_cpu"
    )

    op: Literal["conv2d"] = "conv2d"
    input: tuple[Size, Size, Size, Size]
    weight: tuple[Size, Size, Size, Size]
    stride: Pair = (1, 1)
    padding: Padding = Field((0, 0, 0, 0), description="Top, left, bottom and right.")
    dilation: Pair = (1, 1)
    layout: Literal["NCHW", "NHWC"] = "NCHW"

    @classmethod
    def read_key(cls, name: str, shapes: list[list[int]], rest: list[Any]) -> dict[str, Any] | None:
        if any(len(shape) != 4 for shape in shapes):
            return None
        grouped = name.startswith("group_")
        layouts = 0 if grouped or "NCHWc" not in name else 1 if name.endswith(".cuda") else 2
        if len(rest) != 4 + grouped + layouts:
            raise ValueError("it has the wrong number of arguments")
        stride, padding, dilation, *others, out_dtype = rest
        groups = others[0] if grouped else 1
        if name.startswith("depthwise_"):
            groups, multiplier = shapes[1][:2]
            if groups == 1 or multiplier != 1:  # Relay reaches these with other shapes, or never.
                return None
        if padding == "SAME" or (layouts and others != ["NCHW"] * layouts):
            return None
        layout = "NHWC" if "nhwc" in name.lower() else "NCHW"
        window = {"stride": stride, "padding": padding, "dilation": dilation}
        return {"groups": groups, "layout": layout, "out_dtype": out_dtype, **window}

    def default_key(self, target: Target) -> list[Any] | None:
        found = self._nhwc_template(target) if self.layout == "NHWC" else self._template(target)
        return self._key(found[0], *self._window, *found[1:], self.out_dtype) if found else None

    def _nhwc_template(self, target: Target) -> list[Any] | None:
        backend = backend_of(target)
        if self.groups > 1 or backend == "x86":
            return None
        if is_aarch64(target):
            dot = "+dotprod" in (target.get("mattr") or "")
            quantized = "quantized_native" if dot else "quantized_interleaved"
            return [f"conv2d_NHWC_{quantized if self.dtype in BYTES else 'hybrid'}.arm_cpu"]
        if backend != "cuda":
            return [f"conv2d_nhwc_spatial_pack.{backend}"]
        fills = fills_tensor_cores(target, self.input[0], *self.weight[2:])
        return ["conv2d_nhwc_tensorcore.cuda" if fills else "conv2d_nhwc.gpu"]

    def _template(self, target: Target) -> list[Any] | None:
        """Its name, and its arguments between dilation and out_dtype."""
        backend, groups, dtypes = backend_of(target), self.groups, (self.dtype, self.weight_dtype)
        channels, filters = self.input[1], self.weight[0]
        depthwise = 1 < groups == channels == filters
        packs = target.kind in ("cuda", "rocm") and all(dtype in BYTES for dtype in dtypes)
        if groups > 1 and not depthwise:
            if packs and not (channels % 4 or filters % 4) and groups <= min(self.weight[:2]) // 4:
                return ["group_conv2d_NCHWc_int8.cuda", groups]
            return [f"group_conv2d_nchw.{backend if target.kind == 'llvm' else 'cuda'}", groups]
        if backend == "x86":
            if depthwise:
                plain = self.dilation == (1, 1)
                return ["depthwise_conv2d_NCHWc.x86", "NCHW", "NCHW"] if plain else None
            int8 = dtypes == ("uint8", "int8") and has_sse42(target)
            return [f"conv2d_NCHWc{'_int8' if int8 else ''}.x86", "NCHW", "NCHW"]
        if depthwise:
            return [f"depthwise_conv2d_nchw.{backend}"]
        if backend != "cuda":
            return [f"conv2d_nchw_spatial_pack.{backend}"]
        return ["conv2d_NCHWc_int8.cuda", "NCHW"] if packs else ["conv2d_nchw.cuda"]
