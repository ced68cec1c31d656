"""Makes a block of `apply` the host of the Relax builds within it."""

from __future__ import annotations

import logging

from .host import Outcome, Supplies, Workload

logger = logging.getLogger("tunehub")


class Block:
    def __init__(self, kind: str, supplies: Supplies) -> None:
        self._kind, self._supplies = kind, supplies
        self._built = False
        self._problems: list[str] = []
        self.fallbacks: list[Workload] = []

    def takes(self, kind: str) -> bool:
        return kind == self._kind

    def supply(self, engine: str, target: str) -> Supplies:
        return self._supplies

    def tell(self, outcome: Outcome) -> None:
        self._built = True
        self._problems += outcome.problems
        for workload in outcome.fallbacks:
            if workload not in self.fallbacks:
                self.fallbacks.append(workload)
        for message in outcome.problems + outcome.remarks:
            logger.warning("%s", message)

    def complaint(self) -> str | None:
        """Why a strict build fails, if it does."""
        if not self._built:
            return "Nothing was built with Relax for this target within the block of apply()."
        complaints = [*self._problems]
        if self.fallbacks:
            listed = "".join(f"\n    {workload}" for workload in self.fallbacks)
            remedy = "Tune them with `tunehub run`, or submit=True"
            complaints.append(f"These workloads have no record. {remedy}:{listed}")
        return "\n".join(complaints) or None
