from __future__ import annotations

from typing import Any

from tunehub_engines.operators.dense import Dense


class BatchMatmul(Dense):
    """NumPy's and Relax's matmul take a batch as they are."""

    def relay(self, data: Any, weight: Any) -> Any:
        from tvm import relay

        return relay.nn.batch_matmul(data, weight, out_dtype=self.operator["out_dtype"])
