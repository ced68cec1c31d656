"""Supervises the search process, and goes on without the cost model if that keeps crashing."""

import logging
import os
import sys

from tunehub_core.trials import Candidate
from tunehub_worker import own_xgboost
from tunehub_worker.processes.children import Child, ChildError, spawn
from tunehub_worker.processes.watchdog import Watchdog
from tunehub_worker.search.messages import Proposal, SearchCalls, SearchState
from tunehub_worker.settings import WorkerSettings

logger = logging.getLogger(__name__)

_ANSWER_SECONDS = 60
_CRASHES_WITH_MODEL = 3


class Searcher:
    def __init__(self, watchdog: Watchdog, seed: int) -> None:
        self._watchdog, self.seed = watchdog, seed
        self._child: Child | None = None
        self._crashes = 0
        settings = WorkerSettings.load()
        self._xgboost = own_xgboost.folder_for_search(settings.cache_dir, settings.wheels)
        self.note: str | None = None
        """Set while the search runs without its model or its hints."""

    def begin_round(self) -> None:
        """The model gets one more chance in each round."""
        self._crashes = min(self._crashes, _CRASHES_WITH_MODEL - 1)
        self.note = None

    def _start(self) -> Child:
        command = [sys.executable, "-P", "-m", "tunehub_worker.search", str(os.getpid())]
        single_threaded = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        no_secrets = {k: v for k, v in os.environ.items() if not k.startswith("TUNEHUB_")}
        if self._xgboost:
            path = [str(self._xgboost), os.environ.get("PYTHONPATH")]
            no_secrets["PYTHONPATH"] = os.pathsep.join(filter(None, path))
        self._child = spawn(command, no_secrets | single_threaded, self._watchdog)
        return self._child

    def ask(self, state: SearchState) -> Child:
        """Ask for candidates, and give the child to wait for."""
        child = self._child if self._child and self._child.alive else self._start()
        state.use_model = self._crashes < _CRASHES_WITH_MODEL
        child.send(_ANSWER_SECONDS, SearchCalls.propose, state.model_dump())
        return child

    def answer(self, child: Child) -> list[Candidate] | None:
        """The candidates, or None if the process crashed and must be asked again."""
        try:
            answer = Proposal.model_validate(child.receive())
        except ChildError as error:
            self._crashes += 1
            logger.warning("The search failed: %s", error)
            if self._crashes >= 2 * _CRASHES_WITH_MODEL:
                raise ChildError(f"The search fails even without its cost model: {error}") from None
            if self._crashes == _CRASHES_WITH_MODEL:
                self.note = (
                    f"The cost model kept crashing, so the search went on without it: {error}"
                )
            return None
        self._crashes = _CRASHES_WITH_MODEL if self._crashes >= _CRASHES_WITH_MODEL else 0
        self.note = self.note or " ".join(answer.notes) or None
        return answer.candidates

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()
