from typing import Any, Literal

from tunehub_core.operators.backends import fills_tensor_cores
from tunehub_core.operators.base import BYTES, Product, Size, spell
from tunehub_core.targets import Target


class BatchMatmul(Product):
    """A dense for each batch: input (batch, rows, features), weight (batch, units, features)."""

    example = "batch_matmul:12x128x64,12x128x64"
    templates = r"batch_matmul(?:_int8|_tensorcore)?\.\w+"

    op: Literal["batch_matmul"] = "batch_matmul"
    input: tuple[Size, Size, Size]
    weight: tuple[Size, Size, Size]

    @property
    def output(self) -> tuple[int, ...]:
        return max(self.input[0], self.weight[0]), self.input[1], self.weight[1]

    def _check_fit(self) -> None:
        if len({self.input[0], self.weight[0], 1}) > 2 or self.input[2] != self.weight[2]:
            raise ValueError(
                f"{spell(self.input)} does not fit {spell(self.weight)}. Give the input as "
                "batch x rows x features, and the weight as batch x units x features"
            )

    @classmethod
    def read_key(cls, name: str, shapes: list[list[int]], rest: list[Any]) -> dict[str, Any] | None:
        return {"out_dtype": rest[1]} if rest[2:] == [0, 1] else None

    def default_key(self, target: Target) -> list[Any]:
        dtypes = (self.dtype, self.weight_dtype, self.out_dtype)
        rows, (_, units, features) = self.input[1], self.weight
        if target.kind == "llvm":
            int8 = dtypes[:2] == ("uint8", "int8") and units % 16 == features % 4 == 0
            variant = "_int8.x86" if int8 else ".x86"
        elif dtypes[0] in ("float16", *BYTES) and fills_tensor_cores(target, rows, features, units):
            variant = "_tensorcore.cuda"
        else:
            variant = "_int8.cuda" if dtypes == ("int8", "int8", "int32") else ".cuda"
        return self._key(f"batch_matmul{variant}", list(self.output), self.out_dtype, 0, 1)
