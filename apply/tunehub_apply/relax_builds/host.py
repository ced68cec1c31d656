"""What passes between a Relax build and its host, which is `tunehub run` or a block of `apply`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Dict, NamedTuple, Protocol

Workload = Dict[str, Any]
"""An operator's JSON."""

ENGINE_OF_KIND = {"llvm": "relax", "cuda": "metaschedule", "rocm": "metaschedule"}


class Supplies(NamedTuple):
    log: str
    threads: int
    cache: str
    """The folder in which comparisons are remembered."""


@dataclass
class Outcome:
    """What became of one build."""

    engine: str = ""
    target: str = ""
    workloads: list[Workload] = field(default_factory=list)
    fallbacks: list[Workload] = field(default_factory=list)
    """Those of them that have no record."""
    problems: list[str] = field(default_factory=list)
    """Why it is not tuned, wherever a job would not help."""
    remarks: list[str] = field(default_factory=list)
    was_wrong: bool = False
    """Whether the tuned build gave other outputs than the plain one, which then took its place."""

    @classmethod
    def left_plain(cls, why: str, was_wrong: bool = False) -> Outcome:
        return cls(problems=[f"The build is as TVM alone makes it. {why}"], was_wrong=was_wrong)


class Host(Protocol):
    def takes(self, kind: str) -> bool:
        """Whether builds for this kind of target are its business."""

    def supply(self, engine: str, target: str) -> Supplies | None:
        """None if the host has ended."""

    def tell(self, outcome: Outcome) -> None: ...
