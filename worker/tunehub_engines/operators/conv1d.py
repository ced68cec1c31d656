from __future__ import annotations

from typing import Any

from tunehub_engines.operators.convolution import Convolution


class Conv1d(Convolution):
    def relay(self, data: Any, weight: Any) -> Any:
        from tvm import relay

        return relay.nn.conv1d(data, weight, **self.relay_attributes())

    def relax(self, data: Any, weight: Any, out_dtype: str | None) -> Any:
        from tvm import relax

        return relax.op.nn.conv1d(data, weight, out_dtype=out_dtype, **self.attributes())
