"""What the operators that are given by shape have in common."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tunehub_core import limits
from tunehub_core.targets import Target

DType = Literal["float16", "float32", "float64", "int8", "uint8", "int16", "int32"]
Size = Annotated[int, Field(ge=1, le=limits.DIMENSION, strict=True)]
BYTES = ("int8", "uint8")


def spell(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def check_bytes(role: str, shape: tuple[int, ...], dtype: str) -> None:
    bits = re.search(r"\d+", dtype)
    size = math.prod(shape) * (int(bits[0]) if bits else 8) // 8
    if size > limits.TENSOR_BYTES:
        raise ValueError(
            f"the {role} {spell(shape)} takes {size / 2**30:.1f} GiB, and the limit for a tensor "
            f"is {limits.TENSOR_BYTES // 2**30} GiB. Check the shape, or use a smaller batch"
        )


class Product(BaseModel):
    """An operator that multiplies an input by a weight and sums."""

    model_config = ConfigDict(extra="forbid")

    example: ClassVar[str]
    """A layer as it is typed, for error messages."""
    templates: ClassVar[str]
    """A pattern for the names of the templates that Relay has for it."""

    op: str
    input: tuple[Size, ...]
    weight: tuple[Size, ...]
    dtype: DType = "float32"
    weight_dtype: DType | None = Field(None, description="By default, `dtype`.")
    out_dtype: DType | None = Field(None, description="By default `dtype`, or int32 for integers.")

    @property
    def output(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _check_fit(self) -> None:
        raise NotImplementedError

    @classmethod
    def read_key(cls, name: str, shapes: list[list[int]], rest: list[Any]) -> dict[str, Any] | None:
        """The fields that the arguments after a key's two tensors give, `out_dtype` among them.

        None if Relay does not call the template like this. ValueError if the key is damaged.
        """
        raise NotImplementedError

    def default_key(self, target: Target) -> list[Any] | None:
        """The key that TVM 0.19 looks up when it has no records. None if it has no template."""
        raise NotImplementedError

    def _key(self, template: str, *rest: Any) -> list[Any]:
        data = ["TENSOR", list(self.input), self.dtype]
        return [template, data, ["TENSOR", list(self.weight), self.weight_dtype], *rest]

    @property
    def _usual_out_dtype(self) -> DType:
        return "int32" if "int" in self.dtype else self.dtype

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.weight_dtype = self.weight_dtype or self.dtype
        self.out_dtype = self.out_dtype or self._usual_out_dtype
        if len({"int" in dtype for dtype in (self.dtype, self.weight_dtype, self.out_dtype)}) > 1:
            raise ValueError("dtype, weight_dtype and out_dtype must be all floats or all integers")
        self._check_fit()
        check_bytes("input", self.input, self.dtype)
        check_bytes("weight", self.weight, self.weight_dtype)
        check_bytes("output", self.output, self.out_dtype)
        return self

    @property
    def label(self) -> str:
        """The operator as a layer on the command line."""
        fields = type(self).model_fields
        usual = {name: fields[name].default for name in fields if name not in Product.model_fields}
        usual.update(dtype="float32", weight_dtype=self.dtype, out_dtype=self._usual_out_dtype)
        parts = [spell(self.input), spell(self.weight)]
        for name, default in usual.items():
            if (value := getattr(self, name)) != default:
                if isinstance(value, tuple):
                    value = value[0] if len(set(value)) == 1 else spell(value)
                parts.append(f"{name}={value}")
        return f"{self.op}:{','.join(parts)}"
