"""Shows a job: while it runs, and when it has ended."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from tunehub._cli.console import print_table, stderr, stdout, table
from tunehub._client import Client
from tunehub_core.messages import RESOLVED, Job, KernelTime, Model, ModelCheck, Workload
from tunehub_core.models.input_shapes import spell_all
from tunehub_core.operators import Kernel

_LOG_LINE_SECONDS = 15
_SPARE_ROWS = 4
_EXACT_REFERENCE = "an exact reference (ONNX Runtime, with products that cannot saturate)"
_KERNELS_SHOWN = 5
_KERNEL_KINDS = {
    "operator": "Tuned operators",
    "conversion": "Changes of layout",
    "fixed": "Kernels that no log can change",
}
_STAGES = {
    "extracting": " Extracting the model's workloads.",
    "checking": " Building the whole model with the log.",
}


def _ms(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.0f} ms" if value >= 1000 else f"{value:#.3g}".rstrip(".") + " ms"


def _results(workloads: list[Workload]) -> Table:
    rows = table("Operator", "Status", "Trials>", "Fallback>", "Tuned>", "Speed-up>", "GFLOPS>")
    for w in workloads:
        stored = w.status in RESOLVED and not w.new_trials
        rows.add_row(
            w.label,
            f"{w.status} (stored)" if stored else w.status,
            str(w.trials or ""),
            _ms(w.fallback_ms),
            _ms(w.best_ms),
            f"{w.speedup:.2f}x" if w.speedup else "",
            f"{w.gflops:.1f}" if w.gflops else "",
        )
    return rows


def headline(job: Job) -> str:
    measured = sum(workload.new_trials for workload in job.workloads)
    counts = f"{job.resolved} of {job.total} resolved, {measured} trials measured"
    text = f"Job {job.id} {job.state}: {counts}."
    if job.model and job.state == "running":
        text += _STAGES.get(job.model.stage, "")
    return f"{text} Waiting for {job.waiting_for}" if job.waiting_for else text


@contextlib.contextmanager
def progress() -> Iterator[Callable[[Job], None]]:
    """A live table on a terminal. Elsewhere, a line now and then."""
    if stderr.is_terminal:
        with Live(console=stderr, transient=True, auto_refresh=False) as live:

            def draw(job: Job) -> None:
                shown, room = job.workloads, max(stderr.height - _SPARE_ROWS, 1)
                if len(shown) > room:
                    shown = sorted(shown, key=lambda workload: workload.status != "tuning")[:room]
                live.update(Group(_results(shown), Text(headline(job))), refresh=True)

            yield draw
        return
    last: tuple[object, float] = (None, 0)

    def log(job: Job) -> None:
        nonlocal last
        news = (job.resolved, job.waiting_for, job.model and job.model.stage)
        if not job.finished and (news != last[0] or time.monotonic() - last[1] > _LOG_LINE_SECONDS):
            stderr.print(headline(job))
            last = (news, time.monotonic())

    yield log


def follow(client: Client, job: Job, keep_running: Callable[[], None]) -> Job:
    if job.finished:
        return job
    try:
        with progress() as show:
            return client._wait(job.id, None, show, keep_running)
    except KeyboardInterrupt:
        same = "the same command, without --again," if job.again else "the same command"
        stderr.print(f"Cancelled. What was measured is kept, and {same} goes on from there.")
        return client.cancel(job.id)


def _against_onnxruntime(check: ModelCheck) -> str:
    if check.matches_onnxruntime is None:
        return f"Not checked against ONNX Runtime. {check.onnxruntime_note or ''}".strip()
    rival = _EXACT_REFERENCE if check.by_exact_reference else "ONNX Runtime"
    if check.matches_onnxruntime:
        return f"It agrees with {rival}, to {check.onnxruntime_difference:.2g}."
    return f"It differs from {rival}."


def _where_the_time_goes(kernels: list[KernelTime]) -> Table:
    rows = table("In the model", "Calls>", "Untuned>", "Tuned>")
    for kind, words in _KERNEL_KINDS.items():
        own = [kernel for kernel in kernels if kernel.kind == kind]
        groups = [(words, own)] if own else []
        groups += [(f"  {k.label}", [k]) for k in own[:_KERNELS_SHOWN] if kind != "conversion"]
        for label, group in groups:
            calls, untuned = sum(k.calls for k in group), sum(k.untuned_ms for k in group)
            rows.add_row(label, str(calls), _ms(untuned), _ms(sum(k.tuned_ms for k in group)))
    return rows


def _print_model(model: Model) -> None:
    if model.rewritten:
        stdout.print(
            f"{model.name}: rewritten, as TVM misreads or refuses its {', '.join(model.rewritten)}."
            " Build from the rewritten file."
        )
    sizes, checks = [model.inputs, *model.more_inputs], [model.check, *model.more_checks]
    for shapes, check in zip(sizes, filter(None, checks), strict=False):
        if check.kernels:
            print_table(_where_the_time_goes(check.kernels))
        size = f" at {spell_all(shapes)}" if model.more_inputs else ""
        stdout.print(
            f"{model.name}{size}: {_ms(check.untuned_ms)} untuned, {_ms(check.tuned_ms)} tuned "
            f"({check.speedup:.2f}x). {check.warnings} of {check.untuned_warnings} warnings left. "
            f"Largest output difference {check.max_difference:.2g}, "
            f"in values up to {check.max_output:.3g}. {_against_onnxruntime(check)}"
        )
    for note in model.notes:
        stdout.print(f"{model.name}: {note}")
    if model.reason:
        stdout.print(f"{model.name}: {model.reason}", style="yellow")


def print_job(job: Job) -> None:
    if job.workloads:
        print_table(_results(job.workloads))
    for workload in job.workloads:
        if workload.reason:
            place = f" (line {workload.line})" if workload.line else ""
            stdout.print(f"{workload.label}{place}: {workload.reason}")
        if "schedule" in workload.checks and not isinstance(workload.operator, Kernel):
            stdout.print(
                f"{workload.label}: passed {', '.join(workload.checks)}. "
                "There is no independent reference for this template."
            )
    for remark in job.remarks:
        stdout.print(remark.message)
    if job.model:
        _print_model(job.model)
    devices = sorted({workload.device for workload in job.workloads if workload.device})
    stdout.print(headline(job) + (f" Device: {', '.join(devices)}." if devices else ""))
