"""What an engine needs to know of an operator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from tunehub_engines.protocol import Json

Array = Any


class Product(ABC):
    """An operator that multiplies an input by a weight and sums."""

    def __init__(self, operator: Json) -> None:
        self.operator = operator

    @property
    @abstractmethod
    def channel_axis(self) -> int:
        """The output's axis along which a bias is added."""

    @property
    @abstractmethod
    def units(self) -> int:
        """The size of that axis."""

    @property
    @abstractmethod
    def terms(self) -> int:
        """How many products are summed into one output, at most."""

    @abstractmethod
    def numpy(self, data: Array, weight: Array) -> Array:
        """The reference. It computes in its inputs' type, and shares no code with any template."""

    @abstractmethod
    def relay(self, data: Any, weight: Any) -> Any: ...

    @abstractmethod
    def relax(self, data: Any, weight: Any, out_dtype: str | None) -> Any: ...

    def relay_weight_shape(self) -> list[int]:
        """The weight's values keep their order in it."""
        return list(self.operator["weight"])

    def relax_weight(self, weight: Array) -> Array:
        return weight
