"""What is tuned without knowing what it computes, and so without a reference to check it by."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tunehub_core.operators.base import check_bytes, spell
from tunehub_core.operators.keys import Key, tensors_of

_SHAPES_SHOWN = 2


class TemplateCall(BaseModel):
    """Any other workload of a template that is built into TVM, tuned just as TVM named it."""

    model_config = ConfigDict(extra="forbid")

    op: Literal["template"] = "template"
    key: Key

    @model_validator(mode="after")
    def _check_tensors(self) -> Self:
        for shape, dtype in tensors_of(self.key):
            check_bytes("tensor", shape, dtype)
        return self

    @property
    def label(self) -> str:
        return f"{self.key[0]}:{','.join(spell(shape) for shape, _ in tensors_of(self.key))}"


class Kernel(BaseModel):
    """A fused function that a worker found in a model. No request can name one."""

    model_config = ConfigDict(extra="forbid")

    op: Literal["kernel"] = "kernel"
    name: str = Field(max_length=100)
    tensors: list[tuple[tuple[int, ...], str]] = Field(description="Shape and dtype of each.")
    digest: str = Field(max_length=64, description="Of its code and its TVM version.")

    @property
    def label(self) -> str:
        shapes = [spell(shape) or "scalar" for shape, _ in self.tensors]
        return f"{self.name.removeprefix('fused_')}:{','.join(shapes[:_SHAPES_SHOWN])}"
