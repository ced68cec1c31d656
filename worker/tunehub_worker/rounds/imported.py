"""An import round: builds a record from a user's log as a build would, and checks its output."""

from pathlib import Path

from tunehub_core.rounds import Failure, ImportResult, ImportRound
from tunehub_engines.protocol import EngineCalls, Program
from tunehub_worker.processes.children import ChildError, Crashed, Refused
from tunehub_worker.processes.engine import PATIENT_SECONDS
from tunehub_worker.rounds.context import Context
from tunehub_worker.runner import Runner

_MOST_CHARACTERS = 600


def _build(spec: ImportRound, runner: Runner, path: Path, with_record: bool) -> Program:
    return runner.engine.call(
        PATIENT_SECONDS,
        EngineCalls.build_record,
        operator=spec.operator.model_dump(),
        key=spec.key if with_record else None,
        config=spec.config if with_record else None,
        target=runner.build_target(spec.target),
        fused=False,
        path=str(path),
    )["program"]


def _refusal(what: str, error: ChildError) -> ImportResult:
    cause = str(error)[:_MOST_CHARACTERS].rstrip(".")
    return ImportResult(refusal=f"{what}: {cause}. Tune the workload again.")


def _verdict(spec: ImportRound, runner: Runner, folder: Path) -> ImportResult:
    try:
        try:
            program = _build(spec, runner, folder / "first.so", with_record=True)
        except Crashed:  # the first death may have been someone else's doing
            program = _build(spec, runner, folder / "second.so", with_record=True)
    except Refused:
        raise
    except ChildError as error:
        runner.prove_after(error)
        # Raises if the operator fails with no record too.
        _build(spec, runner, folder / "untuned.so", with_record=False)
        return _refusal("TVM fails to build it", error)
    try:
        runner.check(program, PATIENT_SECONDS)
    except ChildError as error:
        return _refusal("It fails on the device", error)
    return ImportResult(refusal=None)


def run(spec: ImportRound, context: Context) -> ImportResult | Failure:
    try:
        return _verdict(spec, context.runner, context.folder)
    except ChildError as error:
        # Such as a key that Relay never asks for. Nothing is known against the record.
        return Failure(error=str(error)[:_MOST_CHARACTERS], permanent=True)
