"""Has workers build imported records, one to a round.

Such a round belongs to no job, and is kept in memory: what is left to build is in the store. A
queue has one at a time, beside its jobs' rounds. Use it only in a write transaction.
"""

import json
import secrets
import time
from collections import Counter
from dataclasses import dataclass

from tunehub_core.build_output import current_key, original_key
from tunehub_core.build_output.legacy import is_legacy
from tunehub_core.errors import InputError
from tunehub_core.logs import Unusable
from tunehub_core.logs.configs import usable_config
from tunehub_core.rounds import Failure, ImportResult, ImportRound
from tunehub_core.targets import parse_target
from tunehub_core.targets.devices import Device
from tunehub_core.trials import Candidate
from tunehub_server.exports.autotvm import code_flags
from tunehub_server.scheduling.planner import Planner
from tunehub_server.scheduling.rounds.handler import Handler
from tunehub_server.store import tasks, unbuilt
from tunehub_server.store.database import Db
from tunehub_server.store.rounds import RoundRow

# After so many rounds have failed or been lost, a record is passed over for the next best.
_MOST_FAILURES = 3
_ENTRIES_PER_STEP = 50
_NOT_OURS_TO_BUILD = (
    "A worker cannot build it: its template is your own, a vendor library's or an earlier TVM's."
)


@dataclass
class _Build:
    row: RoundRow
    spec: ImportRound
    entry: unbuilt.Entry
    digest: str


def _no_verdict(cause: str) -> str:
    return (
        f"{cause.rstrip('.')}. So it is unchecked, and only `log pull --unchecked` has it. "
        "Tune the workload, or apply your log in your script."
    )


def _spec(builder: Device, entry: unbuilt.Entry, record: unbuilt.Contender) -> ImportRound | None:
    """None if no worker can try it."""
    try:
        key, target = json.loads(entry.key), code_flags(builder, parse_target(entry.target))
        if not record.operator or is_legacy(key) or builder.why_not(target):
            return None
        key = original_key(current_key(key, None))
        operator = tasks.OPERATOR.validate_json(record.operator)
        config = usable_config(key, Candidate.model_validate_json(record.candidate).config)
    except (Unusable, InputError, ValueError):
        return None
    return ImportRound(
        id=secrets.token_hex(8),
        target=str(builder.tuning_target(target)),
        operator=operator,
        key=key,
        config=config,
    )


def _next_build(db: Db, queue: str, builder: Device, device: str, target: str) -> _Build | None:
    for _ in range(_ENTRIES_PER_STEP):
        if not (entry := unbuilt.first(db, device, target)):
            break
        record = unbuilt.contender(db, entry)
        if record and not record.built:
            if spec := _spec(builder, entry, record):
                row = RoundRow(spec.id, spec.kind, queue, spec.job, None, time.time())
                return _Build(row, spec, entry, record.digest)
            unbuilt.give_up(db, entry, _no_verdict(_NOT_OURS_TO_BUILD))
        unbuilt.drop(db, entry)
    return None


class Import(Handler[ImportRound, ImportResult]):
    def __init__(self) -> None:
        self._open: dict[str, _Build] = {}
        self._failures: Counter[unbuilt.Entry] = Counter()

    def find(self, round_id: str) -> RoundRow | None:
        return self._open[round_id].row if round_id in self._open else None

    def open_rounds(self) -> list[RoundRow]:
        return [build.row for build in self._open.values()]

    def create(self, db: Db, builders: dict[str, Device]) -> list[RoundRow]:
        """`builders` has the device of each queue that has a worker for this."""
        self._open = {id_: b for id_, b in self._open.items() if b.row.queue in builders}
        created = []
        for device, target in unbuilt.targets(db, only_held=True) if builders else []:
            begun = {(build.entry.device, build.entry.target) for build in self._open.values()}
            busy = {build.row.queue for build in self._open.values()}
            able = [q for q, b in builders.items() if unbuilt.can_build(b, device, target)]
            queue = next((queue for queue in able if queue not in busy), None)
            if not queue or (device, target) in begun:
                continue
            if build := _next_build(db, queue, builders[queue], device, target):
                self._open[build.row.id] = build
                created.append(build.row)
        return created

    def begin(self, db: Db, round_: RoundRow, planner: Planner) -> ImportRound:
        self._open[round_.id].row = round_
        return self._open[round_.id].spec

    def finish(self, db: Db, round_: RoundRow, result: ImportResult) -> None:
        build = self._open[round_.id]
        unbuilt.settle(db, build.entry, build.digest, result.refusal)
        del self._failures[build.entry]

    def fail(self, db: Db, round_: RoundRow, failure: Failure) -> None:
        build = self._open.pop(round_.id)
        self._failures[build.entry] += 1
        if failure.permanent or self._failures[build.entry] >= _MOST_FAILURES:
            digest = None if failure.permanent else build.digest
            unbuilt.give_up(db, build.entry, _no_verdict(failure.error), digest)
            del self._failures[build.entry]

    def move_on(self, db: Db, round_: RoundRow, planner: Planner) -> None:
        self._open.pop(round_.id, None)
