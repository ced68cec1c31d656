"""`tunehub jobs`, `status`, `wait` and `cancel`."""

from itertools import islice
from typing import Annotated

import typer

from tunehub._cli import options, report
from tunehub._cli.console import print_json, print_table, stdout, table
from tunehub_core.errors import TuneHubError
from tunehub_core.messages import Job

JobId = Annotated[str, typer.Argument(metavar="JOB", help="The job's id.")]


def _show(job: Job, json: bool) -> None:
    if json:
        print_json(job)
    else:
        report.print_job(job)


def jobs(
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many to list.")] = 20,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    json: options.Json = False,
) -> None:
    """List jobs, the newest first."""
    with options.connect(server, data_dir) as client:
        found = list(islice(client.jobs(), limit))
    listing = table("Job", "State", "Resolved>", "Submitted")
    for job in found:
        submitted = f"{job.created_at.astimezone():%Y-%m-%d %H:%M}"
        listing.add_row(job.id, job.state, f"{job.resolved} of {job.total}", submitted)
    if json:
        print_json({"items": found})
    elif found:
        print_table(listing)
    else:
        stdout.print("There are no jobs yet. Start one with `tunehub tune`.")


def status(
    job_id: JobId,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    json: options.Json = False,
) -> None:
    """Show a job. Exits with 1 if it has ended with workloads unresolved."""
    with options.connect(server, data_dir) as client:
        job = client.job(job_id)
    _show(job, json)
    if job.finished and job.state != "succeeded":
        raise typer.Exit(1)


def wait(
    job_id: JobId,
    timeout: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="By default, for ever.")
    ] = None,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    json: options.Json = False,
) -> None:
    """Follow a job to its end, and exit with 1 unless it succeeds. Ctrl-C leaves it running."""
    with options.connect(server, data_dir) as client, report.progress() as show:
        try:
            job = client.wait(job_id, timeout=timeout, on_progress=show)
        except TimeoutError as error:
            raise TuneHubError(f"{error} It goes on: wait again, or cancel it.") from None
    _show(job, json)
    if job.state != "succeeded":
        raise typer.Exit(1)


def cancel(
    job_id: JobId,
    server: options.Server = None,
    data_dir: options.DataDir = None,
    json: options.Json = False,
) -> None:
    """Stop a job. What was measured is kept."""
    with options.connect(server, data_dir) as client:
        _show(client.cancel(job_id), json)
