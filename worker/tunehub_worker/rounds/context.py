"""What a round has to work with."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

from tunehub_apply.threads import usable_cores
from tunehub_core.rounds import Task
from tunehub_worker import hardware
from tunehub_worker.link import Link
from tunehub_worker.processes.children import Child
from tunehub_worker.processes.engine import PATIENT_SECONDS
from tunehub_worker.processes.searcher import Searcher
from tunehub_worker.processes.watchdog import Watchdog
from tunehub_worker.runner import Runner
from tunehub_worker.search.blocks import neighbours_of
from tunehub_worker.settings import WorkerSettings

# Plain loops on a slow core reach this.
_SLOWEST_FLOPS = 1e8


@dataclass
class Context:
    settings: WorkerSettings
    runner: Runner
    link: Link
    searcher: Searcher
    watchdog: Watchdog
    folder: Path
    _children: list[Child] = field(default_factory=list)
    _numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    @property
    def builders(self) -> int:
        return self.settings.builders or usable_cores()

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


class OnATask:
    """What a search and a confirm round both know of their task."""

    def __init__(self, task: Task, context: Context) -> None:
        self._task, self._context, self._runner = task, context, context.runner
        self._templates = {template.name: template for template in task.templates}
        self._target = self._runner.build_target(task.target)
        self._hardware = hardware.for_search(self._runner.description, task.target)
        self._neighbours = neighbours_of(
            task, self._hardware.vector_bytes, bool(self._runner.board)
        )
        self._patience = PATIENT_SECONDS + max(t.flop for t in task.templates) / _SLOWEST_FLOPS
        """The limit on work that should be sound, and that may compute the whole operator."""
