"""Makes `tunehub run` the host of a process's Relax builds."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..channel import OUTCOME, SUPPLIES, Channel
from .host import Outcome, Supplies
from .joining import join


class Hook:
    def __init__(self, relax: Any, folder: Path) -> None:
        self._relax, self._run = relax, Channel(folder)

    def install(self) -> None:
        join(self._relax, self)

    def takes(self, kind: str) -> bool:
        return True

    def supply(self, engine: str, target: str) -> Supplies | None:
        answer = self._run.ask(SUPPLIES, json.dumps([engine, target]))
        return Supplies(*json.loads(answer)) if answer else None

    def tell(self, outcome: Outcome) -> None:
        self._run.note(OUTCOME, json.dumps(vars(outcome)))
