"""Chooses what goes into a job's or a device's export, whatever its engine."""

from tunehub_core.engines import ENGINES
from tunehub_core.targets import Target, parse_target
from tunehub_core.targets.devices import Device, why_not_its_templates
from tunehub_server.errors import Conflict, NotFound
from tunehub_server.store import devices, records, tasks, workloads
from tunehub_server.store.database import Db
from tunehub_server.store.records import RecordRow

Placed = list[tuple[workloads.WorkloadRow, tasks.TaskRow]]
"""Workloads, each with its task."""


def check_version(owner: str, asked: str | None, versions: set[str], bound: bool) -> None:
    """`bound` is for records that only the TVM version which made them can read."""
    listed = ", ".join(sorted(versions))
    if asked is None and bound and len(versions) > 1:
        raise Conflict(
            f"The {owner} has records of several TVM versions, which cannot read one another's. "
            f"Name your TVM version: {listed}."
        )
    if asked is not None and asked not in versions:
        raise NotFound(
            f"The {owner} has no such records of TVM {asked[:100]!r}. "
            f"It has those of: {listed or 'none yet'}."
        )


def job_workloads(
    db: Db, job_id: str, target: str | None, tvm_version: str | None = None
) -> Placed:
    placed = [(w, tasks.get(db, w.task_id)) for w in workloads.of_job(db, job_id) if w.task_id]
    if target is not None:
        wanted, known = parse_target(target), devices.known(db, with_removed=True)
        offered = ", ".join(sorted({task.target for _, task in placed})) or "none"
        placed = [
            (w, t) for w, t in placed if t.target == str(known[t.device].tuning_target(wanted))
        ]
        if not placed:
            raise NotFound(f"The job has nothing for that target. It has: {offered}.")
    if len(targets := sorted({task.target for _, task in placed})) > 1:
        raise Conflict(
            "The job has several targets, and TVM would mix up their records. "
            f"Ask for one with ?target=: {'; '.join(targets)}."
        )
    bound = any(ENGINES[task.engine].bound_to_version for _, task in placed)
    check_version("job", tvm_version, {task.tvm_version for _, task in placed}, bound)
    return [(w, task) for w, task in placed if tvm_version in (None, task.tvm_version)]


def device_records(db: Db, device: Device, engine: str, asked: Target | None) -> list[RecordRow]:
    """Those for the target that was asked for. With none, all, and the device's own first."""
    target = str(device.tuning_target(asked))
    found = records.rows_of_device(db, device.name, engine, target, others=asked is None)
    # Earlier releases timed Arm's and Mali's templates on whatever would run them.
    targets = {record.target for record in found}
    foreign = {text for text in targets if why_not_its_templates(device, parse_target(text))}
    return [record for record in found if record.target not in foreign]


def one_task_per_operator(found: list[RecordRow]) -> list[RecordRow]:
    """TVM's look-up cannot tell one -mcpu or -arch from another, so only the first is kept."""
    chosen: dict[str, int] = {}
    return [r for r in found if chosen.setdefault(r.operator, r.task_id) == r.task_id]
