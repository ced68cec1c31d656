"""What every kernel with knobs offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, Dict

from .code import Code
from .cpu import Cpu
from .formula import Result
from .tensor import Tensor
from .workloads import Workload

Knobs = Dict[str, int]


class Kernel(ABC):
    name: ClassVar[str]
    version: ClassVar[int]
    """Goes up when the same knobs come to mean other code, so that old records are not applied."""
    needs_constant_weight: ClassVar[bool] = False

    @abstractmethod
    def applies(self, workload: Workload, cpu: Cpu) -> bool: ...

    def is_preferred(self, workload: Workload, cpu: Cpu) -> bool:
        """Whether the rule expects it to beat the kernels that are listed after it."""
        return True

    @abstractmethod
    def knobs(self, workload: Workload, cpu: Cpu) -> dict[str, list[int]]:
        """The values that each knob may take. Every combination gives the right result."""

    @abstractmethod
    def rule(self, workload: Workload, cpu: Cpu) -> Knobs:
        """Good knobs, without measuring."""

    @abstractmethod
    def write(
        self, code: Code, workload: Workload, knobs: Knobs, data: Tensor, weight: Tensor, to: Result
    ) -> None:
        """Writes the loops.

        A convolution's data and result are NHWC, and its weight has the axes of the workload's.
        One dimension counts as two, with a height of 1. A product's weight ends in features, units.
        """
