"""The two rounds on a whole model: extracting its workloads, and checking a log with it."""

from typing import Any

from tunehub_core import limits
from tunehub_core.models.input_shapes import Shapes
from tunehub_core.rounds import CheckResult, CheckRound, ExtractResult, ExtractRound
from tunehub_engines.protocol import EngineCalls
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
from tunehub_worker.rounds.context import Context

_POLL_SECONDS = 0.1
_FILE = "model.onnx"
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


def _at_each_size(spec: ExtractRound | CheckRound, context: Context) -> list[Any]:
    runner, path = context.runner, context.folder / _FILE
    if not context.link.fetch_model(spec.id, path):
        raise Stopped
    runner.prove()  # or a busy device would give every workload the same share of the budget
    target = runner.build_target(spec.target)

    def ask(shapes: Shapes) -> Any:
        """In a new process, as TVM remembers the fallbacks that it has handed out."""
        child, limit, model = runner.engine.fork(), limits.MODEL_ROUND_SECONDS, str(path)
        if isinstance(spec, CheckRound):
            child.send(
                limit, EngineCalls.check_model, model, shapes, target, spec.log, runner.board
            )
        else:
            child.send(limit, EngineCalls.extract_model, model, shapes, target, runner.board)
        return _answer(child, context.watchdog)

    try:
        return [ask(shapes) for shapes in spec.sizes]
    except Refused:
        raise
    except ChildError as error:
        runner.prove_after(error)
        raise _explained(error) from None


def _settings(answers: list[Any]) -> list[Any]:
    return sorted({name for answer in answers for name in answer.get("build_settings", [])})


def extract(spec: ExtractRound, context: Context) -> ExtractResult:
    answers = _at_each_size(spec, context)
    if rewritten := answers[0].get("rewritten", []):
        context.link.send_rewritten(spec.id, context.folder / f"{_FILE}.rewritten")
    return ExtractResult(
        extracted=_weighed_alike([answer["extracted"] for answer in answers]),
        rewritten=rewritten,
        notes=answers[0]["notes"],
        build_settings=_settings(answers),
    )


def check(spec: CheckRound, context: Context) -> CheckResult:
    answers = _at_each_size(spec, context)
    return CheckResult(
        checks=[answer | {"kernels": model_times.compared(answer)} for answer in answers],
        notes=[_ESTIMATED] if any(answer["estimated"] for answer in answers) else [],
        build_settings=_settings(answers),
    )
