"""A round on a whole model: extracts its workloads, or checks a log with it."""

import tempfile
from pathlib import Path
from typing import Any

from tunehub_core import limits
from tunehub_core.input_shapes import Shapes
from tunehub_core.rounds import ModelRound, RoundResult
from tunehub_engines.protocol import EngineCalls
from tunehub_worker.link import Link
from tunehub_worker.processes.children import (
    Child,
    ChildError,
    Crashed,
    DeviceFailed,
    Refused,
    TimedOut,
    wait_for_any,
)
from tunehub_worker.processes.watchdog import Stopped, Watchdog
from tunehub_worker.rounds import model_times
from tunehub_worker.runner import Runner

_POLL_SECONDS = 0.1
_ESTIMATED = "Other programs kept the cores busy, so the model's times are estimates."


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
    if isinstance(error, DeviceFailed):
        return error
    if isinstance(error, Crashed):
        return Crashed(f"While TVM built it, {error}. The worker may be out of memory.")
    advice = (
        "Cut it into parts with onnx.utils.extract_model."
        if isinstance(error, TimedOut)
        else "Check the input shapes, and that TVM's from_onnx takes the model."
    )
    return Refused(f"TVM failed on it: {str(error).rstrip('.')}. {advice}")


def _weighed_alike(sizes: list[list[Any]]) -> list[Any]:
    """The workloads of all sizes. Each size counts as the first, or a large one took the budget."""
    totals = [sum(item["seconds"] for item in workloads) for workloads in sizes]
    return [
        item | {"seconds": item["seconds"] * totals[0] / (total or 1)}
        for workloads, total in zip(sizes, totals, strict=True)
        for item in workloads
    ]


def run(spec: ModelRound, runner: Runner, link: Link, watchdog: Watchdog) -> RoundResult:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        if not link.fetch_model(spec.id, path):
            raise Stopped
        runner.prove()  # or a busy device would give every workload the same share of the budget
        target = runner.build_target(spec.target)

        def ask(shapes: Shapes) -> Any:
            """In a new process, as TVM remembers the fallbacks that it has handed out."""
            child, limit = runner.engine.fork(), limits.MODEL_ROUND_SECONDS
            if spec.kind == "extract":
                child.send(
                    limit, EngineCalls.extract_model, str(path), shapes, target, runner.board
                )
            else:
                child.send(
                    limit,
                    EngineCalls.check_model,
                    str(path),
                    shapes,
                    target,
                    spec.log,
                    runner.board,
                )
            return _answer(child, watchdog)

        try:
            answers = [ask(shapes) for shapes in (spec.inputs, *spec.more_inputs)]
        except Refused:
            raise
        except ChildError as error:
            runner.prove_after(error)
            raise _explained(error) from None
        settings = sorted({name for each in answers for name in each.get("build_settings", [])})
        if spec.kind == "check":
            for answer in answers:
                answer["kernels"] = model_times.compared(answer)
            return RoundResult(
                check=answers[0],
                more_checks=answers[1:],
                build_settings=settings,
                model_notes=[_ESTIMATED] if any(each["estimated"] for each in answers) else [],
            )
        if rewritten := answers[0].get("rewritten", []):
            link.send_rewritten(spec.id, Path(f"{path}.rewritten"))
        return RoundResult(
            extracted=_weighed_alike([answer["extracted"] for answer in answers]),
            rewritten=rewritten,
            model_notes=answers[0]["notes"],
            build_settings=settings,
        )
