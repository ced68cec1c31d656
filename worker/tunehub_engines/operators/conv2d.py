from __future__ import annotations

from typing import Any

from tunehub_engines.operators.convolution import Convolution


class Conv2d(Convolution):
    @property
    def _is_depthwise_nhwc(self) -> bool:
        channels = self.operator["input"][-1]
        return bool(self.operator["layout"] == "NHWC" and 1 < self.operator["groups"] == channels)

    def relay_weight_shape(self) -> list[int]:
        """Relay wants an NHWC depthwise weight as HWOI, which is HWIO's data in another shape."""
        if not self._is_depthwise_nhwc:
            return super().relay_weight_shape()
        height, width, _, filters = self.operator["weight"]
        return [height, width, self.operator["groups"], filters // self.operator["groups"]]

    def relay(self, data: Any, weight: Any) -> Any:
        from tvm import relay

        attributes = self.relay_attributes()
        if self._is_depthwise_nhwc:
            attributes["kernel_layout"] = "HWOI"
        return relay.nn.conv2d(data, weight, **attributes)

    def relax(self, data: Any, weight: Any, out_dtype: str | None) -> Any:
        from tvm import relax

        return relax.op.nn.conv2d(data, weight, out_dtype=out_dtype, **self.attributes())
