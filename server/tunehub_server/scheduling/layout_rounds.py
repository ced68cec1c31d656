"""Chooses the channel blocks of a job's convolutions together.

Layout rounds alternate with the searches that they wish for. When one wishes for none, each layer
is confirmed with its blocks, and the job gets those records in place of the shared ones.
"""

import json
import math
from collections import Counter
from collections.abc import Callable

from tunehub_core.layouts.blocks import offers_a_choice
from tunehub_core.rounds import LayoutLayer, LayoutRound, RoundResult
from tunehub_core.trials import Record
from tunehub_server.store import jobs, layouts, results, tasks, trials, workloads
from tunehub_server.store.database import Db
from tunehub_server.store.devices import Place
from tunehub_server.store.jobs import JobRow
from tunehub_server.store.layouts import LayerRow
from tunehub_server.store.rounds import RoundRow
from tunehub_server.store.tasks import TaskRow

_MOST_FAILURES = 3
_TRIALS_SENT = 256
_NOT_WITH_ITS_BLOCKS = (
    "No config passed verification with the channel blocks of its neighbours, so it has the "
    "shared log's record, and may add conversions."
)
_SLOWER_ALONE = (
    "Alone it is slower than TVM's fallback. It has the channel blocks of its neighbours, which "
    "saves conversions."
)


def _end(
    db: Db, layer: LayerRow, records: list[Record], fallback: float | None, note: str | None
) -> None:
    jobs.end_workload(db, workloads.get(db, layer.workload_id), "tuned", note)
    jobs.replace_records(db, layer.workload_id, records, fallback)


def repeat_earlier(db: Db, job: JobRow, place: Place, target: str, asked: str | None) -> None:
    """Give the layers the records of a job that asked for the very same, while those stand."""
    choice = layouts.find(db, job.id)
    if not choice or choice.passes:
        return
    earlier = {row.position: row for row in layouts.earlier_layers(db, choice.digest, place.queue)}
    pairs = []
    for layer in layouts.open_layers(db, job.id) if earlier else []:
        task, old = tasks.find(db, place, target, layer.operator), earlier.get(layer.position)
        if layer.task_id or layer.target != asked:
            return
        if old:  # or it had no choice of blocks
            if not task or task.id != old.task_id or results.withdrawn(db, old.workload_id):
                return
            names = json.loads(workloads.get(db, layer.workload_id).names)
            if any(key not in tasks.keys(db, task.id).values() for key, _ in names):
                return  # that key needs a workload of its own
            pairs.append((layer, old, task))
    for layer, old, task in pairs:
        workloads.set_task(db, layer.workload_id, task)
        fallback = results.figures(db, old.workload_id, task).fallback_seconds
        note = workloads.get(db, old.workload_id).reason
        _end(db, layer, results.records_of(db, old.workload_id), fallback, note)


def leave_if_absent(db: Db, job: JobRow, live: Counter[str]) -> None:
    """Layers that the store answers for a device with no worker get their shared records.

    A private server starts its worker when a job waits for one.
    """
    if not job.transient and (choice := layouts.find(db, job.id)) and not choice.passes:
        for layer in layouts.open_layers(db, job.id):
            if layer.queue and not live[layer.queue]:
                layouts.leave(db, layer.workload_id)


def takes_part(db: Db, job_id: str, task: TaskRow) -> bool:
    """For a task that is planned. One whose configs all have the same blocks leaves here."""
    layer = layouts.layer(db, job_id, task.id)
    if layer and not layer.wish and not offers_a_choice(tasks.describe(db, task).templates):
        layouts.leave(db, layer.workload_id)
        return False
    return layer is not None


def is_due(db: Db, job_id: str, queue: str, is_busy: Callable[[int], bool]) -> bool:
    """`is_busy` tells whether a task has a round, or needs one before the next pass."""
    choice = layouts.find(db, job_id)
    layers = layouts.open_layers(db, job_id) if choice and not choice.is_final else []
    if not layers or layers[0].queue != queue:
        return False
    return all(layer.task_id and not is_busy(layer.task_id) for layer in layers)


def begin(
    db: Db, round_: RoundRow, trials_left: Callable[[JobRow, TaskRow], int | None]
) -> LayoutRound:
    job, choice = jobs.get(db, round_.job_id), layouts.find(db, round_.job_id)
    assert choice
    jobs.start_model(db, job.id)
    known, layers, target = layouts.conversions(db, job.id), [], ""
    for layer in layouts.open_layers(db, job.id):
        task = tasks.get(db, layer.task_id or 0)
        target = target or task.target
        if (task.queue, task.target) != (round_.queue, target):
            layouts.leave(db, layer.workload_id)
            continue
        known += layouts.conversions(db, task.id)
        layers.append(
            LayoutLayer(
                id=layer.position,
                templates=tasks.describe(db, task).templates,
                trials=trials.fastest(db, task.id, _TRIALS_SENT),
                trials_left=trials_left(job, task),
            )
        )
    return LayoutRound(
        id=round_.id,
        kind="layout",
        job=job.id,
        engine=job.engine,
        target=target,
        graph=layouts.graph(db, job.id).renumbered({layer.id: layer.id for layer in layers}),
        layers=layers,
        conversions=known,
        passes=choice.passes,
    )


def fail(db: Db, job_id: str, error: str, permanent: bool) -> None:
    """In the end each layer is tuned by itself, and the job says so."""
    choice = layouts.find(db, job_id)
    assert choice
    layouts.update(db, job_id, failures=choice.failures + 1)
    if permanent or choice.failures + 1 >= _MOST_FAILURES:
        for layer in layouts.open_layers(db, job_id):
            layouts.leave(db, layer.workload_id)
        jobs.add_remark(
            db,
            job_id,
            "The convolutions' layouts could not be chosen together, so the log has the shared "
            f"log's records, which may be slower. {error}",
        )


def apply(db: Db, round_: RoundRow, result: RoundResult) -> None:
    job_id, choice = round_.job_id, layouts.find(db, round_.job_id)
    assert choice
    layouts.add_conversions(db, job_id, result.conversions)
    if result.error:
        fail(db, job_id, result.error, result.permanent)
    elif result.wishes:
        for layer in layouts.open_layers(db, job_id):
            if (wish := result.wishes.get(layer.position)) and layer.task_id:
                done = tasks.get(db, layer.task_id).trials
                goal = None if wish.trials is None else done + wish.trials
                layouts.set_wish(db, layer.workload_id, wish, goal)
        is_final = all(wish.trials == 0 for wish in result.wishes.values())
        layouts.update(db, job_id, passes=choice.passes + 1, is_final=is_final, failures=0)


def take_records(db: Db, job_id: str, task: TaskRow, result: RoundResult) -> None:
    """End the job's layer, if this was its confirm round."""
    if (layer := layouts.layer(db, job_id, task.id)) and layer.is_final:
        notes = [task.note, task.records_note, None if result.chosen else _NOT_WITH_ITS_BLOCKS]
        if result.chosen and result.chosen[0].seconds > (result.fallback_seconds or math.inf):
            notes.append(_SLOWER_ALONE)
        note = " ".join(filter(None, notes)) or None
        _end(db, layer, result.chosen or result.records, result.fallback_seconds, note)
