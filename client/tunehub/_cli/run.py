"""`tunehub run`."""

import contextlib
import inspect
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from tunehub import _files, _hooked
from tunehub._cli import local, report, tune
from tunehub._cli.console import print_json, stderr
from tunehub._settings import Settings
from tunehub._shared_log import LastJob, SharedLog, shared_log
from tunehub_core.build_output import read_build_output
from tunehub_core.engines import engine_named
from tunehub_core.errors import InputError, TuneHubError
from tunehub_core.messages import Job, NamedWorkload
from tunehub_core.targets import Target, parse_target

_CANCELLED = 130
_NOT_HOOKED = (
    "The command started no Python that TuneHub could join. That takes Python 3.8 or later, with "
    "no -E, -I or -S, and a PYTHONPATH that the command adds to and does not replace."
)


def _say(message: str, style: str | None = None) -> None:
    stderr.print(f"tunehub: {message}", style=style)


class _Build:
    """One run of the command, and the logs that it was given."""

    def __init__(
        self,
        command: list[str],
        settings: Settings,
        target: Target | None,
        device: str | None,
        job_id: str | None,
    ) -> None:
        self._job_id = job_id
        self._settings, self._target, self._device = settings, target, device
        self.logs: dict[str, SharedLog] = {}
        self.lacks_a_log = False
        self.outcome = _hooked.run(command, self._log_for)
        # TVM names an operator again in its new layout, and for each of its templates.
        findings = map(NamedWorkload.of, read_build_output(self.outcome.fallbacks).findings)
        self.fallbacks = {workload.label: workload.reason for workload in findings}

    def _log_for(self, printed: str) -> str:
        try:
            target = self._target or parse_target(printed)
        except InputError as error:
            _say(f"There is no shared log for '{printed}'. {error}", "yellow")
            return ""
        if str(target) not in self.logs:
            try:
                log = shared_log(self._settings, target, self._device, self._job_id)
            except TuneHubError as error:
                _say(f"This build goes without the shared log. {error}", "yellow")
                log = SharedLog(self._device, None, Path())
            self.logs[str(target)] = log
            self.lacks_a_log |= log.text is None
        return self.logs[str(target)].text or ""

    @property
    def used(self) -> dict[str, SharedLog]:
        return {target: log for target, log in self.logs.items() if log.text}

    def describe(self) -> None:
        for target, log in self.used.items():
            records, device = (log.text or "").count("\n"), log.device or "the device"
            _say(f"For '{target}' the build had {records} records of {device}: {log.copy}")
        if self.fallbacks:
            _say("These operators fell back:", "yellow")
            for label, reason in self.fallbacks.items():
                stderr.print(f"    {label}: {reason}" if reason else f"    {label}")
        elif not self.outcome.hooked:
            _say(_NOT_HOOKED, "yellow")
        elif not self.logs:
            _say("No AutoTVM look-up was seen, so no log was applied.", "yellow")
        elif not self.outcome.status:
            _say("Nothing fell back.")

    @property
    def passes(self) -> bool:
        return self.outcome.hooked and not (self.outcome.fallbacks or self.lacks_a_log)


def _tune(workloads: str, options: dict[str, Any]) -> Job | None:
    """The command's status is what counts, so a failure is only reported."""
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        file.write(workloads)
        file.flush()
        try:
            job = tune.tune([file.name], **options, job_only=True)
        except TuneHubError as error:
            _say(f"Nothing was tuned. {error}", "red")
            return None
    assert job
    with contextlib.redirect_stdout(sys.stderr):
        report.print_job(job)
    return job


def _place_in_input() -> int | None:
    """None unless standard input is a file, which the second run can read again."""
    with contextlib.suppress(OSError):
        return os.lseek(0, 0, os.SEEK_CUR)
    return None


def _write(logs: dict[str, SharedLog], output: Path) -> None:
    for target, log in logs.items():
        path = output if len(logs) == 1 else tune.named_for(output, target)
        _files.write_log(path, log.text or "")
        _say(f"Wrote {path}.")


def run(
    command: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="After --, such as: python build.py")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Tune nothing, and exit with 1 if anything fell back.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Also write the log that was used here.")
    ] = None,
    **options: Any,
) -> None:
    """Run a build with the shared log, tune what falls back, and run it again."""
    settings = Settings.load(server=options["server"], data_dir=options["data_dir"])
    target = None if options["target"] is None else parse_target(options["target"])
    tune.check_options(settings, local.own_options(options), options["detach"])
    if options["engine"] and not engine_named(options["engine"]).uses_keys:
        raise InputError(
            "A build does not name its workloads to that engine. Send the model instead: "
            f"`tunehub tune model.onnx --engine {options['engine']}`."
        )
    if output:
        _files.check_writable(output)

    start, last = _place_in_input(), LastJob(settings, command, options["device"])
    build, job = _Build(command, settings, target, options["device"], last.id), None
    build.describe()
    outcome = build.outcome
    tunable = None in build.fallbacks.values() or (options["again"] and outcome.workloads)
    if tunable and not (check or outcome.status or outcome.interrupted):
        # With those that have a record, as a layer's best layout depends on its neighbours'.
        job = _tune(outcome.workloads, options)
    if job and job.state == "cancelled":
        raise typer.Exit(_CANCELLED)
    if job and job.state != "failed":
        last.remember(job.id)
    if job and job.resolved and not options["detach"]:
        _say("Running the command again, with what was tuned.")
        if start is not None:
            os.lseek(0, start, os.SEEK_SET)
        build = _Build(command, settings, target, options["device"], last.id)
        build.describe()

    status = build.outcome.status or int(check and not build.passes)
    if check and build.lacks_a_log:
        _say("The check fails, as the shared log could not be had.", "red")
    if output:
        _write(build.used, output)
    if options["json"]:
        logs = {target: log.copy for target, log in build.used.items()}
        print_json({"status": status, "logs": logs, "fallbacks": [*build.fallbacks], "job": job})
    raise typer.Exit(status)


def _with_the_options_of_tune() -> inspect.Signature:
    *own, _ = inspect.signature(run).parameters.values()
    taken = {"inputs", "shapes", "job_only", *(parameter.name for parameter in own)}
    others = inspect.signature(tune.tune).parameters.values()
    return inspect.Signature([*own, *(other for other in others if other.name not in taken)])


vars(run)["__signature__"] = _with_the_options_of_tune()
