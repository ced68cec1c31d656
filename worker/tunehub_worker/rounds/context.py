"""What a round has to work with."""

import functools
import itertools
from dataclasses import dataclass, field
from pathlib import Path

from tunehub_core.rounds import Round
from tunehub_worker import hardware
from tunehub_worker.link import Link
from tunehub_worker.processes.children import Child
from tunehub_worker.processes.engine import PATIENT_SECONDS
from tunehub_worker.processes.searcher import Searcher
from tunehub_worker.processes.watchdog import Watchdog
from tunehub_worker.runner import Runner
from tunehub_worker.search.blocks import Neighbours, neighbours_of
from tunehub_worker.search.messages import Hardware
from tunehub_worker.settings import WorkerSettings

# Plain loops on a slow core reach this.
_SLOWEST_FLOPS = 1e8


@dataclass
class Context:
    round: Round
    settings: WorkerSettings
    runner: Runner
    link: Link
    searcher: Searcher
    watchdog: Watchdog
    folder: Path
    _children: list[Child] = field(default_factory=list)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    @property
    def target(self) -> str:
        return self.runner.build_target(self.round.task.target)

    @property
    def builders(self) -> int:
        return self.settings.builders or hardware.usable_cores()

    @property
    def patience(self) -> float:
        """The limit on work that should be sound, and that may compute the whole operator."""
        flop = max(template.flop for template in self.round.task.templates)
        return PATIENT_SECONDS + flop / _SLOWEST_FLOPS

    @functools.cached_property
    def hardware(self) -> Hardware:
        return hardware.for_search(self.runner.description, self.round.task.target)

    @functools.cached_property
    def neighbours(self) -> Neighbours:
        return neighbours_of(self.round.task, self.hardware.vector_bytes, bool(self.runner.board))

    def fork(self) -> Child:
        """A child of the engine that ends with the round, if not before."""
        self._children.append(self.runner.engine.fork())
        return self._children[-1]

    def library_path(self) -> str:
        """A name that is new, because dlopen gives the old library for one that it knows."""
        return str(self.folder / f"{next(self._numbers)}.so")

    def close(self) -> None:
        for child in self._children:
            child.kill()
