"""The tensors that pass between a job's convolutions, which are called its layers here."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from tunehub_core.layouts.blocks import Shape

INPUT: Literal[0] = 0
OUTPUT: Literal[1] = 1


class Side(NamedTuple):
    layer: int
    side: Literal[0, 1]


class Tensor(BaseModel):
    """It is converted once for each block, other than its own, that its readers have."""

    shape: Shape
    dtype: str
    source: int | None = Field(description="The layer whose output block it has. Null for NCHW.")
    readers: list[Side | None] = Field(
        description="A layer's input, or its output where the tensor is added to that. "
        "Null for whatever reads NCHW."
    )
    joined_channels: int | None = Field(
        None,
        description="Those of the concatenation that it is a part of. Unless all parts have one "
        "block, Relay converts them all to NCHW, and the whole back again.",
    )


class Graph(BaseModel):
    calls: dict[int, int] = Field(description="How often the model runs each layer.")
    tensors: list[Tensor]

    def renumbered(self, numbers: Mapping[int, int]) -> Self:
        """A layer that has no new number is taken to work in NCHW."""

        def moved(tensor: Tensor) -> Tensor:
            readers = (
                Side(numbers[r.layer], r.side) if r and r.layer in numbers else None
                for r in tensor.readers
            )
            source = None if tensor.source is None else numbers.get(tensor.source)
            return tensor.model_copy(
                update={"source": source, "readers": [*dict.fromkeys(readers)]}
            )

        calls = {numbers[layer]: count for layer, count in self.calls.items() if layer in numbers}
        tensors = [t for t in map(moved, self.tensors) if t.source is not None or any(t.readers)]
        return type(self)(calls=calls, tensors=tensors)
