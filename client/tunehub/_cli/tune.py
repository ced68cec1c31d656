"""`tunehub tune`."""

import contextlib
import glob
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tunehub import _files, _models
from tunehub._cli import local, options, report, usage
from tunehub._cli.console import print_json, stderr, stdout
from tunehub._cli.inputs import model_among, read_inputs
from tunehub._client import Client, job_request
from tunehub._embedded import embedded
from tunehub._in_build.threads import default_threads
from tunehub._settings import Settings
from tunehub_core import limits
from tunehub_core.engines import engine_named
from tunehub_core.errors import InputError, TuneHubError
from tunehub_core.input_shapes import input_shapes
from tunehub_core.messages import RESOLVED, Job, JobOptions, JobRequest, NamedWorkload
from tunehub_core.targets import parse_target
from tunehub_core.trials import DEFAULT_ENGINE


def _request(
    arguments: list[str], shapes: list[str], output: Path, target: str | None, **settings: object
) -> JobRequest:
    """For a model it holds only the options."""
    parsed = parse_target(target) if target is not None else None
    if output.is_file() and any(Path(a).is_file() and output.samefile(a) for a in arguments):
        raise InputError(f"{output} is an input, and would be overwritten. Give -o another name.")
    if model := model_among(arguments, shapes):
        input_shapes(_models.outline_of(model), shapes)  # refuses before any upload or start-up
        return job_request(target=target, **settings)
    found = read_inputs(arguments, parsed)
    remarks = [remark.message for remark in found.remarks]
    if not found.tunable:
        reasons = [f"Line {finding.line}: {finding.reason}" for finding in found.findings[:10]]
        raise InputError("\n".join(["There is nothing to tune.", *reasons, *remarks]))
    for remark in remarks:
        stderr.print(remark, style="yellow")
    named = [NamedWorkload.of(finding) for finding in found.findings]
    return job_request(workloads=found.layers, named_workloads=named, target=target, **settings)


def _submit(client: Client, request: JobRequest, arguments: list[str], shapes: list[str]) -> Job:
    if model := model_among(arguments, shapes):
        chosen = request.model_dump(include=set(JobOptions.model_fields))
        return _models.upload(client._connection, model, shapes, **chosen)
    return client._submit(request)


@contextlib.contextmanager
def submitted(
    settings: Settings,
    request: JobRequest,
    own: list[str],
    threads: int | None,
    submit: local.Submit,
) -> Iterator[tuple[Client, Job, Callable[[], None]]]:
    """A client, the job, and what to call now and then to keep their service running."""
    if settings.server:
        with Client(settings.server) as client:
            yield client, submit(client, request), lambda: None
        return
    workers = local.worker_options(request, own, threads)
    with embedded(settings.data_dir, workers) as stack:
        note = local.DeviceNote(settings.data_dir, workers)
        yield stack.client, local.submit_here(stack, note, request, submit), stack.revive


def follow(client: Client, job: Job, keep_running: Callable[[], None]) -> Job:
    if job.finished:
        return job
    try:
        with report.progress() as show:
            return client._wait(job.id, None, show, keep_running)
    except KeyboardInterrupt:
        same = "the same command, without --again," if job.again else "the same command"
        stderr.print(f"Cancelled. What was measured is kept, and {same} goes on from there.")
        return client.cancel(job.id)


def named_for(output: Path, target: str) -> Path:
    """Where one of several targets' logs goes."""
    name = "-".join(re.findall(r"[A-Za-z0-9_]+", re.sub(r"-\w+=", "", target)))
    return output.with_stem(f"{output.stem}.{name}")


def check_output(output: Path, targets: Collection[str], folder: bool = False) -> None:
    """Each place that a log for these targets may go to, as the job can spell them otherwise."""
    _files.check_writable(output, folder)
    for kind in {parse_target(target).kind for target in targets if len(targets) > 1}:
        pattern = f"{glob.escape(output.stem)}.{kind}*{glob.escape(output.suffix)}"
        for path in output.parent.glob(pattern):
            if path.is_dir() == folder:
                _files.check_writable(path, folder)


def _download_rewritten(client: Client, job: Job, output: Path) -> Path | None:
    if not (job.model and job.model.rewritten):
        return None
    path = _models.rewritten_beside(output, job)
    client.job_model(job.id, path)
    return path


def _download(client: Client, job: Job, output: Path) -> dict[str, Path]:
    """One log for each target, as TVM cannot tell their records apart."""
    targets = sorted({w.target for w in job.workloads if w.target and w.device})
    resolved = {w.target for w in job.workloads if w.status in RESOLVED}
    paths = {}
    for target in (target for target in targets if target in resolved):
        paths[target] = output if len(targets) == 1 else named_for(output, target)
        if engine_named(job.engine).output == "database":
            client.job_database(job.id, paths[target], target=target)
        else:
            _files.write_log(paths[target], client.job_log(job.id, target=target))
    return paths


def check_options(settings: Settings, own: list[str], detach: bool) -> None:
    if detach and not settings.server:
        raise InputError("--detach needs a --server, as the private one ends with this command.")
    if own and settings.server:
        option = own[0].partition("=")[0]
        raise InputError(f"{option} has no effect with a server. Give it to `tunehub worker`.")


def tune(
    inputs: options.Inputs,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="By default tuned.log, or for metaschedule the folder tuned-db."
        ),
    ] = None,
    target: options.Target = None,
    device: options.Device = None,
    threads: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=limits.THREADS,
            envvar="TUNEHUB_THREADS",
            help="How many your program will run on, on a CPU. By default, as TVM chooses here.",
        ),
    ] = None,
    shapes: options.InputShapes = None,
    trials: Annotated[
        int | None,
        typer.Option(min=1, help="For each operator. By default, until the search stops gaining."),
    ] = None,
    time: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For the whole job.")
    ] = None,
    engine: options.Engine = None,
    name: Annotated[str | None, typer.Option(help="To know the job by in `tunehub jobs`.")] = None,
    priority: Annotated[
        int, typer.Option(min=-100, max=100, help="A free worker goes to the job with the highest.")
    ] = 0,
    again: Annotated[
        bool, typer.Option("--again", help="Measure anew what the store already has.")
    ] = False,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    python: options.Python = None,
    ssh: options.Ssh = None,
    rpc: options.Rpc = None,
    tracker: options.Tracker = None,
    key: options.Key = None,
    cc: options.Cc = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Print the job's id, and do not wait.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Tune what the input names, and write the log."""
    settings = Settings.load(server=server, data_dir=data_dir)
    own = local.own_options(
        {"python": python, "ssh": ssh, "rpc": rpc, "tracker": tracker, "key": key, "cc": cc}
    )
    check_options(settings, own, detach)
    descriptor = engine_named(DEFAULT_ENGINE if engine is None else engine)
    output = output or Path(descriptor.default_output)
    request = _request(
        inputs,
        shapes or [],
        output,
        target,
        device=device,
        threads=threads or default_threads(),
        trials=trials,
        time_limit=time,
        engine=engine,
        name=name,
        priority=priority,
        again=again,
    )
    if not detach:
        check_output(output, local.targets_of(request), folder=descriptor.output == "database")
    submit = partial(_submit, arguments=inputs, shapes=shapes or [])
    with submitted(settings, request, own, threads, submit) as (client, job, keep_running):
        if detach:
            print_json(job) if json else stdout.print(job.id)
            return
        job = follow(client, job, keep_running)
        is_wrong = job.model and job.model.is_wrong
        paths = {} if is_wrong else _download(client, job, output)
        rewritten = _download_rewritten(client, job, output) if paths else None
        if json:
            print_json({**dict(job), "logs": paths, "rewritten_model": rewritten})
        else:
            report.print_job(job)
            for its_target, path in paths.items():
                usage.print_usage(job, path, its_target, rewritten)
    if is_wrong:
        raise TuneHubError("The model failed its check, so nothing was written.")
    if job.state != "succeeded":
        raise typer.Exit(2 if job.state == "failed" and not job.workloads else 1)
