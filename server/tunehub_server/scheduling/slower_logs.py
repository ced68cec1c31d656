"""Replaces records with TVM's fallback configs where a job's log makes its model slower.

Each size of the model is judged alone, and loses only records that no other size needs. The least
promising records go first, and the model is checked again after every step.
"""

import json
from dataclasses import dataclass
from enum import IntEnum

from tunehub_core.messages import RESOLVED, ModelCheck
from tunehub_core.models.input_shapes import Shapes, spell_all
from tunehub_core.trials import Record
from tunehub_server.store import jobs, models, records, results, workloads
from tunehub_server.store.database import Db
from tunehub_server.store.workloads import WorkloadRow

# A record that was verified to be so much faster is an unlikely cause of a slower model.
_CLEAR_GAIN = 1.25


class _Step(IntEnum):
    """Which records a slower size gives up."""

    SMALL_GAINS_THAT_LOST_TIME = 0
    SMALL_GAINS = 1
    ALL = 2


@dataclass
class _Tuned:
    """A workload whose record could give way to the fallback config."""

    workload: WorkloadRow
    fallback: Record
    gain: float

    def goes_at(self, step: _Step, check: ModelCheck) -> bool:
        if step == _Step.ALL:
            return True
        kept_pace = any(
            kernel.label == self.workload.label and kernel.tuned_ms <= kernel.untuned_ms
            for kernel in check.kernels
        )
        return self.gain < _CLEAR_GAIN and (step == _Step.SMALL_GAINS or not kept_pace)


def _used_at(check: ModelCheck, of_job: list[WorkloadRow]) -> list[WorkloadRow]:
    """The workloads of one size. All may be, unless its check has named each of its operators."""
    labels = {kernel.label for kernel in check.kernels if kernel.kind == "operator"}
    used = [workload for workload in of_job if workload.label in labels]
    return used if labels and labels == {workload.label for workload in used} else of_job


def mark_untuned(db: Db, job_id: str, checks: list[ModelCheck]) -> None:
    """Where the log has only fallback configs, a check has timed the same kernels twice."""
    of_job = workloads.of_job(db, job_id)
    for check in checks:
        check.only_fallbacks = all(w.status != "tuned" for w in _used_at(check, of_job))


def _tuned(db: Db, workload: WorkloadRow) -> _Tuned | None:
    if workload.status not in RESOLVED or not workload.task_id:
        return None
    record, fallback = (
        results.records_of(db, workload.id)[0],
        records.fallback(db, workload.task_id),
    )
    if not fallback or fallback.candidate == record.candidate:
        return None
    return _Tuned(workload, fallback, fallback.seconds / record.seconds)


def _give_up(db: Db, tuned: _Tuned, check: ModelCheck, shapes: Shapes) -> None:
    jobs.replace_records(db, tuned.workload.id, [tuned.fallback], tuned.fallback.seconds)
    size = f" at {spell_all(shapes)}" if shapes else ""
    workloads.set_reason(
        db,
        tuned.workload.id,
        f"Its tuned record has a speed-up of {tuned.gain:.2f}x by itself, but the model{size} took "
        f"{check.tuned_ms:.3g} ms with the log and {check.untuned_ms:.3g} ms without. So this "
        "job's log has TVM's fallback config in its place. The shared log is unchanged.",
    )


def take_a_step(db: Db, job_id: str, sizes: list[tuple[Shapes, ModelCheck]]) -> bool:
    """True if the model is to be checked again."""
    of_job = workloads.of_job(db, job_id)
    needed = {w.id for _, check in sizes if not check.slower for w in _used_at(check, of_job)}
    # The next step of each size, by the size's number.
    before: dict[str, int] = json.loads(models.get(db, job_id).fallback_steps)
    steps = dict(before)
    for number, (shapes, check) in enumerate(sizes):
        if not check.slower:
            continue
        own = [workload for workload in _used_at(check, of_job) if workload.id not in needed]
        suspects = [tuned for workload in own if (tuned := _tuned(db, workload))]
        for step in list(_Step)[steps.get(str(number), 0) :] if suspects else []:
            going = [tuned for tuned in suspects if tuned.goes_at(step, check)]
            for tuned in going:
                _give_up(db, tuned, check, shapes)
            # Even if the first step takes no record, a second race must agree before others go.
            if going or step == _Step.SMALL_GAINS_THAT_LOST_TIME:
                steps[str(number)] = step + 1
                break
    if steps != before:
        models.update(db, job_id, fallback_steps=json.dumps(steps), failures=0)
    return steps != before
