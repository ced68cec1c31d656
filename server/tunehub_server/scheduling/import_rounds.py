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
from tunehub_core.devices import Device
from tunehub_core.errors import InputError
from tunehub_core.log_reading import Unusable
from tunehub_core.log_reading.configs import usable_config
from tunehub_core.rounds import ImportRound, RoundResult
from tunehub_core.targets import parse_target
from tunehub_core.trials import Candidate
from tunehub_server.errors import Conflict
from tunehub_server.exports.autotvm import code_flags
from tunehub_server.store import devices, rounds, tasks, unbuilt
from tunehub_server.store.database import Db
from tunehub_server.store.rounds import RoundRow

# After so many rounds have failed or been lost, a record is served as if there were no worker.
_MOST_FAILURES = 3
_ENTRIES_PER_STEP = 50


@dataclass
class _Build:
    row: RoundRow
    spec: ImportRound
    entry: unbuilt.Entry
    digest: str


def _spec(device: Device, entry: unbuilt.Entry, record: unbuilt.Contender) -> ImportRound | None:
    """None if a worker cannot try it: it is for an earlier TVM alone, or for other hardware."""
    try:
        key, target = json.loads(entry.key), code_flags(device, parse_target(entry.target))
        if is_legacy(key) or device.why_not(target):
            return None
        key = original_key(current_key(key, None))
        operator = tasks.OPERATOR.validate_json(record.operator)
        config = usable_config(key, Candidate.model_validate_json(record.candidate).config)
    except (Unusable, InputError, ValueError):
        return None
    return ImportRound(
        id=secrets.token_hex(8),
        kind="import",
        target=str(device.tuning_target(target)),
        operator=operator,
        key=key,
        config=config,
    )


def _next_build(db: Db, queue: str, device: str, is_idle: bool) -> _Build | None:
    """A record that is being served meanwhile waits until no job needs the device."""
    for _ in range(_ENTRIES_PER_STEP):
        entry = unbuilt.first(db, device, held=True)
        if not entry and is_idle:
            entry = unbuilt.first(db, device, held=False)
        if not entry:
            break
        record = unbuilt.contender(db, entry)
        if (
            record
            and not record.built
            and (spec := _spec(devices.named(db, device), entry, record))
        ):
            row = RoundRow(spec.id, spec.kind, queue, spec.job, None, time.time())
            return _Build(row, spec, entry, record.digest)
        unbuilt.drop(db, entry)
    return None


class ImportRounds:
    def __init__(self) -> None:
        self._open: dict[str, _Build] = {}
        self._failures: Counter[unbuilt.Entry] = Counter()

    def __contains__(self, round_id: object) -> bool:
        return round_id in self._open

    def open_rounds(self) -> list[RoundRow]:
        return [build.row for build in self._open.values()]

    def create(self, db: Db, builders: dict[str, str]) -> list[RoundRow]:
        """`builders` has the device of each queue that has a worker for this."""
        unbuilt.release_all_but(db, builders.values())
        self._open = {id_: b for id_, b in self._open.items() if b.row.queue in builders}
        created, busy = [], {round_.queue for round_ in rounds.open_rounds(db)}
        for queue, device in builders.items():
            begun = any(build.entry.device == device for build in self._open.values())
            if not begun and (build := _next_build(db, queue, device, queue not in busy)):
                self._open[build.row.id] = build
                created.append(build.row)
        return created

    def claim(self, round_id: str, worker: str) -> ImportRound:
        build = self._open[round_id]
        if build.row.worker not in (None, worker):
            raise Conflict("Another worker has this round. Take the next one from the queue.")
        build.row = build.row._replace(worker=worker)
        return build.spec

    def finish(self, db: Db, round_id: str, result: RoundResult) -> None:
        build = self._open.pop(round_id)
        self._failures[build.entry] += bool(result.error)
        if result.built or result.refusal:
            unbuilt.settle(db, build.entry, build.digest, result.refusal)
        elif result.permanent or self._failures[build.entry] >= _MOST_FAILURES:
            unbuilt.drop(db, build.entry)
        else:
            return
        del self._failures[build.entry]
