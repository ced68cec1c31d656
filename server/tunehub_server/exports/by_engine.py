"""The export of each engine."""

from typing import Protocol

from tunehub_server.exports import autotvm, metaschedule, relax
from tunehub_server.exports.selection import Placed
from tunehub_server.store.database import Db

Output = str | dict[str, str]
"""The text of a log, or the files of a database by name."""


class Export(Protocol):
    def of_job(self, db: Db, placed: Placed, with_withdrawn: bool = False) -> Output: ...

    def of_device(self, db: Db, name: str, target: str | None, tvm_version: str | None) -> Output:
        """The best records of every operator on a device."""


EXPORTS: dict[str, Export] = {"autotvm": autotvm, "metaschedule": metaschedule, "relax": relax}
TRIAL_EXPORTS = {"autotvm": autotvm.trials_of_job, "relax": relax.trials_of_job}
"""Every trial of a job, as lines of the engine's log. A database has no such form."""
