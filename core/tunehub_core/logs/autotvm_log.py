"""AutoTVM's log format 0.2: one JSON object a line."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from tunehub_core.trials import Candidate, Outcome

_ERROR_NUMBERS: dict[Outcome, int] = {
    "ok": 0,
    "invalid": 1,
    "build_failed": 2,
    "run_failed": 4,
    "too_fast": 4,
    "rejected": 5,
    "build_timeout": 6,
    "run_timeout": 7,
    "killed_worker": 8,
}
_COST_OF_FAILURE = 1e9


def log_line(
    key: list[Any],
    target: str,
    candidate: Candidate,
    seconds: float | None,
    *,
    tvm_version: str,
    timestamp: float = 0,
    outcome: Outcome = "ok",
    marks: Iterable[Literal["imported", "unchecked"]] = (),
) -> str:
    cost = seconds if outcome == "ok" else _COST_OF_FAILURE
    entry = {
        "input": [target, key[0], key[1:], {}],
        "config": {"index": candidate.index, "code_hash": None, "entity": candidate.config},
        "result": [[cost], _ERROR_NUMBERS[outcome], 0, timestamp],
        "version": 0.2,
        "tvm_version": tvm_version,
    }
    # TVM ignores fields that it does not know.
    return json.dumps(entry | dict.fromkeys(marks, True)) + "\n"
