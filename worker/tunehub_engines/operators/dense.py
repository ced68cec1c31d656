from __future__ import annotations

from typing import Any

from tunehub_engines.operators.base import Array, Product


class Dense(Product):
    @property
    def channel_axis(self) -> int:
        return len(self.operator["input"]) - 1

    @property
    def units(self) -> int:
        return int(self.operator["weight"][-2])

    @property
    def terms(self) -> int:
        return int(self.operator["weight"][-1])

    def numpy(self, data: Array, weight: Array) -> Array:
        return data @ weight.swapaxes(-1, -2)

    def relay(self, data: Any, weight: Any) -> Any:
        from tvm import relay

        return relay.nn.dense(data, weight, out_dtype=self.operator["out_dtype"])

    def relax(self, data: Any, weight: Any, out_dtype: str | None) -> Any:
        from tvm import relax

        return relax.op.matmul(data, weight, out_dtype=out_dtype)

    def relax_weight(self, weight: Array) -> Array:
        """Relax has no dense. Importers give a matmul, and fold the transpose into the weight."""
        return weight.swapaxes(-1, -2)
