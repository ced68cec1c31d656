"""A round on a whole model: extracts its workloads, or checks a log with it."""

import tempfile
from pathlib import Path
from typing import Any

from tunehub_core import limits
from tunehub_core.rounds import ModelRound, RoundResult
from tunehub_engines.protocol import EngineCalls
from tunehub_worker import hardware
from tunehub_worker.link import Link
from tunehub_worker.processes.children import (
    Child,
    ChildError,
    Crashed,
    Refused,
    TimedOut,
    wait_for_any,
)
from tunehub_worker.processes.watchdog import Stopped, Watchdog
from tunehub_worker.runner import Runner

_POLL_SECONDS = 0.1


def _answer(child: Child, watchdog: Watchdog) -> Any:
    try:
        while not wait_for_any([child], watchdog, block=False):
            watchdog.sleep(_POLL_SECONDS)
            # This can take minutes, so a worker that is leaving hands it back.
            if watchdog.draining:
                raise Stopped
        return child.receive()
    finally:
        child.kill(wait=True)


def _explained(error: ChildError) -> ChildError:
    if isinstance(error, Crashed):
        return Crashed(f"While TVM built it, {error}. The worker may be out of memory.")
    advice = (
        "Cut it into parts with onnx.utils.extract_model."
        if isinstance(error, TimedOut)
        else "Check the input shapes, and that TVM's from_onnx takes the model."
    )
    return Refused(f"TVM failed on it: {str(error).rstrip('.')}. {advice}")


def run(spec: ModelRound, runner: Runner, link: Link, watchdog: Watchdog) -> RoundResult:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        if not link.fetch_model(spec.id, path):
            raise Stopped
        runner.prove()  # or a busy device would give every workload the same share of the budget
        model = str(path), spec.inputs, hardware.build_target(runner.device, spec.target)
        child, limit = runner.engine.fork(), limits.MODEL_ROUND_SECONDS
        try:
            if spec.kind == "extract":
                child.send(limit, EngineCalls.extract_model, *model)
                return RoundResult(extracted=_answer(child, watchdog))
            child.send(limit, EngineCalls.check_model, *model, spec.log)
            return RoundResult(check=_answer(child, watchdog))
        except Refused:
            raise
        except ChildError as error:
            runner.prove_after(error)
            raise _explained(error) from None
