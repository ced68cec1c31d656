"""Depthwise convolution.

pixels    how many neighbouring outputs are computed together
vectors   how many vectors of channels
"""

from __future__ import annotations

from dataclasses import dataclass

from .base import Kernel, Knobs
from .code import Code
from .cpu import Cpu
from .formula import Result
from .memory import Memory, Value
from .panels import Weights
from .sizes import Size, round_up
from .sliding import Sliding
from .stream import Stream
from .tensor import Tensor
from .workloads import Convolution, Workload


@dataclass
class _WeightedSum(Sliding):
    weights: Memory
    """For each tap, all channels."""
    width: int

    def weight(self, code: Code, tap: Size, channel: Size, lanes: int) -> Value:
        return code.let(self.weights.load(tap * self.width + channel, lanes))

    def take(self, total: Value, value: Value, weight: Value) -> Value:
        return value * weight + total


class Depthwise(Kernel):
    name = "depthwise"
    version = 1

    def applies(self, workload: Workload, cpu: Cpu) -> bool:
        return workload["op"] in ("conv1d", "conv2d") and Convolution.of(workload).is_depthwise

    def knobs(self, workload: Workload, cpu: Cpu) -> dict[str, list[int]]:
        conv = Convolution.of(workload)
        pixels = [
            count for count in (2, 4, 6, 8, 10, 14) if count < max(3, conv.across.outputs + 2)
        ]
        return {"pixels": pixels, "vectors": [1, 2] if conv.channels > cpu.lanes else [1]}

    def rule(self, workload: Workload, cpu: Cpu) -> Knobs:
        most = min(8, cpu.registers - 1 - min(Convolution.of(workload).across.taps, 7))
        pixels = max(count for count in self.knobs(workload, cpu)["pixels"] if count <= most)
        return {"pixels": pixels, "vectors": 1}

    def write(
        self,
        code: Code,
        workload: Workload,
        knobs: Knobs,
        data: Tensor | Stream,
        weight: Tensor,
        to: Result,
    ) -> None:
        conv = Convolution.of(workload)
        width = round_up(conv.channels, code.cpu.lanes)
        taps = [(weight.shape[axis], weight.strides[axis]) for axis in (2, 3)]
        given = Weights(
            weight.memory, lambda _: weight.start, taps, conv.channels, weight.strides[0]
        )
        if given.values is None:
            packed = given.pack_in_run(code, 0, 0, conv.channels, width)
        else:
            packed = given.pack_now(code, 1, width)
        window = _WeightedSum(conv.down, conv.across, packed, width)
        window.write(code, data, to, knobs["pixels"], knobs["vectors"] * code.cpu.lanes)
