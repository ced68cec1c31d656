"""The two rounds on a whole model: extracting its workloads, and checking the job's log with it."""

import json
import time
from collections import Counter

from tunehub_core.errors import InputError
from tunehub_core.input_shapes import Shapes, spell_all
from tunehub_core.messages import ModelCheck
from tunehub_core.rounds import ModelRound, ModelRoundKind, RoundResult
from tunehub_core.targets import parse_target
from tunehub_server.exports import selection
from tunehub_server.exports.by_engine import EXPORTS
from tunehub_server.intake.models import read_extracted
from tunehub_server.intake.requests import leave_to_library
from tunehub_server.scheduling import placement, slower_logs
from tunehub_server.store import devices, jobs, model_files, models, tasks, workloads
from tunehub_server.store.database import Db
from tunehub_server.store.jobs import JobRow
from tunehub_server.store.models import ModelRow
from tunehub_server.store.rounds import RoundRow

# Each try can take minutes, and a model that has killed three processes will kill the next.
_MOST_FAILURES = 3
# A check imports once and builds twice, where extracting does each once.
_CHECK_PER_EXTRACTION = 2


def _give_up(db: Db, model: ModelRow, cause: str) -> None:
    what = (
        "The model cannot be tuned."
        if model.stage == "extracting"
        else "The log holds verified records, but was not checked with the whole model."
    )
    jobs.end_model(db, model.job_id, f"{what} {cause}")


def place(db: Db, job: JobRow, live: Counter[str], strict: bool) -> None:
    """Give the job's model its device, once one has a worker. `strict` raises where it fails."""
    if not (model := models.due(db, job.id)):
        return
    if not model_files.path(db, model.digest).exists():
        lost = "The server no longer has its file, as after a restore from a backup. Send it again."
        _give_up(db, model, lost)
    elif model.queue is None:
        asked = parse_target(model.asked_target) if model.asked_target else None
        try:
            fitting = placement.fitting(job, asked, devices.places(db), live)
        except InputError as error:
            if strict:
                raise
            _give_up(db, model, str(error))
            return
        if chosen := next((option for option in fitting if live[option.queue]), None):
            models.place(db, job.id, chosen, str(chosen.device.tuning_target(asked)))


def kind_of(model: ModelRow) -> ModelRoundKind:
    return "extract" if model.stage == "extracting" else "check"


def seconds_for_check(db: Db, job: JobRow) -> float:
    """What a time limit must keep back from the search."""
    model = models.find(db, job.id)
    return model.extraction_seconds * _CHECK_PER_EXTRACTION if model else 0


def begin(db: Db, round_: RoundRow) -> ModelRound:
    job, model = jobs.get(db, round_.job_id), models.get(db, round_.job_id)
    assert model.target  # it is placed before it gets a round
    jobs.start_model(db, job.id)
    return ModelRound(
        id=round_.id,
        kind=round_.kind,
        job=job.id,
        engine=job.engine,
        target=model.target,
        inputs=json.loads(model.inputs),
        more_inputs=json.loads(model.more_inputs),
        log=EXPORTS[job.engine].of_job(db, selection.job_workloads(db, job.id, None)),
    )


def fail(db: Db, job_id: str, error: str, permanent: bool) -> None:
    model = models.get(db, job_id)
    models.update(db, job_id, failures=model.failures + 1)
    if permanent or model.failures + 1 >= _MOST_FAILURES:
        _give_up(db, model, error)


def _problems(check: ModelCheck) -> str | None:
    found = []
    if check.matches_onnxruntime is False:
        reference = "ONNX's exact reference" if check.by_exact_reference else "ONNX Runtime"
        found.append(
            f"TVM's build does not compute what {reference} does, so do not use it. "
            f"{check.onnxruntime_note} Export that part in another form, or try the other engine."
        )
    if not check.same_output:
        found.append(
            f"With the log, the model's output differs by up to {check.max_difference:.3g}, where "
            f"the largest value is {check.max_output:.3g}. Build without a log, or try the other "
            "engine."
        )
    if check.warnings:
        found.append(
            f"TVM still warns for {check.warnings} workloads. Any operator that is not resolved "
            "says why."
        )
    if check.slower:
        added = check.layout_changes - check.untuned_layout_changes
        cause = f" Its records add {added} changes of layout between layers." if added > 0 else ""
        found.append(
            f"The model is slower with the log than without: {check.tuned_ms:.3g} ms against "
            f"{check.untuned_ms:.3g} ms.{cause} Build without the log, or tune again with more "
            "--trials."
        )
    return " ".join(found) or None


def _problems_at_any_size(sizes: list[tuple[Shapes, ModelCheck]]) -> list[str]:
    return [
        f"At {spell_all(shapes)}: {problems}" if len(sizes) > 1 else problems
        for shapes, check in sizes
        if (problems := _problems(check))
    ]


def _take_checks(db: Db, job_id: str, checks: list[ModelCheck], result: RoundResult) -> None:
    model = models.get(db, job_id)
    inputs = [json.loads(model.inputs), *json.loads(model.more_inputs)]
    sizes = list(zip(inputs, checks, strict=False))
    is_wrong = any(check.is_wrong for check in checks)
    slower_logs.mark_untuned(db, job_id, checks)
    if not is_wrong and slower_logs.take_a_step(db, job_id, sizes):
        return
    more = json.dumps([check.model_dump() for check in checks[1:]])
    models.update(db, job_id, checked=checks[0].model_dump_json(), more_checks=more)
    models.add_findings(db, job_id, result)
    found = _problems_at_any_size(sizes)
    if len(checks) != len(inputs):
        found.append("The worker checked only the first size. Upgrade its TuneHub, and tune again.")
    if is_wrong:
        found.insert(0, "The model's output is wrong, so no log is given.")
    jobs.end_model(db, job_id, " ".join(found) or None, failed=is_wrong)


def apply(db: Db, round_: RoundRow, result: RoundResult) -> None:
    job_id = round_.job_id
    if result.error:
        fail(db, job_id, result.error, result.permanent)
    elif round_.kind == "check" and result.check:
        _take_checks(db, job_id, [result.check, *result.more_checks], result)
    elif round_.kind == "extract" and result.extracted is not None:
        try:
            found = read_extracted(result.extracted, models.get(db, job_id).target)
        except InputError as error:
            jobs.end_model(db, job_id, " ".join([str(error), *result.model_notes]))
            return
        for item in result.extracted:
            if item.kernel and item.source:
                tasks.add_kernel(db, item.kernel, item.source)
        for workload in found:
            leave_to_library(workload, models.get(db, job_id).asked_target)
        workloads.add(db, job_id, found)
        models.add_findings(db, job_id, result)
        seconds = time.time() - (round_.claimed_at or time.time())
        models.update(db, job_id, stage="tuning", failures=0, extraction_seconds=seconds)
