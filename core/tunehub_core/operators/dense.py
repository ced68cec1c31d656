from typing import Any, Literal

from tunehub_core.operators.backends import backend_of, fills_tensor_cores, is_aarch64
from tunehub_core.operators.base import BYTES, Product, Size
from tunehub_core.targets import Target


class Dense(Product):
    """Input (batch, features) times the transpose of weight (units, features)."""

    example = "dense:128x768,768x768"
    templates = r"dense(?:_(?:pack|nopack|(?:small|large)_batch|tensorcore|gemm))?\.\w+"
    templates += r"|dense_int8\.cuda"

    op: Literal["dense"] = "dense"
    input: tuple[Size, Size]
    weight: tuple[Size, Size]

    @property
    def output(self) -> tuple[int, ...]:
        return self.input[0], self.weight[0]

    def _check_fit(self) -> None:
        if self.input[1] != self.weight[1]:
            raise ValueError(
                f"the input has {self.input[1]} features, but the weight takes {self.weight[1]}. "
                "Give the weight as units x features"
            )

    @classmethod
    def read_key(cls, name: str, shapes: list[list[int]], rest: list[Any]) -> dict[str, Any] | None:
        return {"out_dtype": rest[1]} if rest[:-1] == [None] else None

    def default_key(self, target: Target) -> list[Any]:
        int8 = (self.dtype, self.weight_dtype, self.out_dtype) == ("int8", "int8", "int32")
        fills = fills_tensor_cores(target, *self.input, self.weight[0])
        if target.kind == "llvm":
            gemm = is_aarch64(target) and self.dtype in ("float16", "float32")
            name = "dense_gemm.arm_cpu" if gemm else "dense_pack.x86"
        elif self.dtype in ("float16", *BYTES) and fills:
            name = "dense_tensorcore.cuda"
        elif backend_of(target) != "cuda":
            name = f"dense.{backend_of(target)}"
        elif int8 and target.kind != "opencl":
            name = "dense_int8.cuda"
        else:
            name = "dense_large_batch.gpu" if target.kind == "rocm" else "dense_small_batch.gpu"
        return self._key(name, None, self.out_dtype)
