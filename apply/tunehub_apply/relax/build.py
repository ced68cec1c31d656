"""What the passes of one build share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..kernels import Cpu, choose
from ..kernels.choice import Choice
from ..kernels.workloads import Workload, is_open, key_of, typical
from .report import Report


@dataclass
class Build:
    cpu: Cpu
    records: dict[str, list[dict[str, Any]]]
    """By their workload's key."""
    report: Report = field(default_factory=Report)

    def choose(self, workload: Workload, constant_weight: bool) -> Choice:
        if is_open(workload):
            self.report.open_layers += 1
            return choose(typical(workload), self.cpu, [], constant_weight)
        choice = choose(workload, self.cpu, self.records.get(key_of(workload), []), constant_weight)
        self.report.add(workload, choice, constant_weight)
        return choice
