"""`tunehub jobs`, `status`, `wait` and `cancel`."""

from itertools import islice
from typing import Annotated, get_args

import typer
from rich.table import Table

from tunehub._cli import options, report
from tunehub._cli.console import print_json, print_table, stdout, table
from tunehub_core.errors import TuneHubError
from tunehub_core.messages import Job, JobState, JobSummary

JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]


def _show(job: Job, json: bool) -> None:
    if json:
        print_json(job)
    else:
        report.print_job(job)


def _what(job: JobSummary) -> str:
    is_model = job.subject.lower().endswith(".onnx")
    more = f" and {job.total - 1} more" if job.total > 1 and not is_model else ""
    # It is another user's text, which must not steer this terminal.
    return "".join(c if c.isprintable() else " " for c in job.name or job.subject + more)


def _listing(found: list[JobSummary]) -> Table:
    prioritised = any(job.priority for job in found)
    headers = ["Job", "Name", "Device", "Engine", "State", "Resolved>", "Submitted"]
    listing = table(*headers, *["Priority>"] * prioritised)
    listing.columns[0].no_wrap = True  # so that an id can be copied
    for job in found:
        listing.add_row(
            job.id,
            _what(job),
            ", ".join(job.devices),
            job.engine,
            job.state,
            f"{job.resolved} of {job.total}",
            f"{job.created_at.astimezone():%Y-%m-%d %H:%M}",
            *[str(job.priority)] * prioritised,
        )
    return listing


def jobs(
    store: options.Store,
    name: Annotated[
        str | None, typer.Option(help="A part of the job's name, its model's or an operator's.")
    ] = None,
    state: Annotated[str | None, typer.Option(help=f"{', '.join(get_args(JobState))}.")] = None,
    device: options.Device = None,
    engine: Annotated[str | None, typer.Option(help="autotvm, relax or metaschedule.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to list.")] = 20,
    json: options.Json = False,
) -> None:
    """List jobs, the newest first."""
    only = {"name": name, "state": state, "device": device, "engine": engine}
    with store.connect() as client:
        found = list(islice(client.jobs(**only), limit))
    if json:
        print_json({"items": found})
    elif found:
        print_table(_listing(found))
    elif any(only.values()):
        stdout.print("No job matches. `tunehub jobs` alone lists them all.")
    else:
        stdout.print("There are no jobs yet. Start one with `tunehub tune`.")


def status(job_id: JobId, store: options.Store, json: options.Json = False) -> None:
    """Show a job. Exits with 1 if it has ended with workloads unresolved."""
    with store.connect() as client:
        job = client.job(job_id)
    _show(job, json)
    if job.finished and job.state != "succeeded":
        raise typer.Exit(1)


def wait(
    job_id: JobId,
    store: options.Store,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="By default, for ever.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Follow a job to its end, and exit with 1 unless it succeeds. Ctrl-C leaves it running."""
    with store.connect() as client, report.progress() as show:
        try:
            job = client.wait(job_id, timeout=timeout, on_progress=show)
        except TimeoutError as error:
            raise TuneHubError(f"{error} It goes on: wait again, or cancel it.") from None
    _show(job, json)
    if job.state != "succeeded":
        raise typer.Exit(1)


def cancel(job_id: JobId, store: options.Store, json: options.Json = False) -> None:
    """Stop a job. What was measured is kept."""
    with store.connect() as client:
        _show(client.cancel(job_id), json)
