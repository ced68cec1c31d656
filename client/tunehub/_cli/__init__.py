"""The command line. Results go to stdout; progress and errors go to stderr."""

import signal
import sys
from importlib.metadata import version
from inspect import signature
from typing import Annotated, Any

import typer

from tunehub._cli import doctor, fetch, fleet, inspect, jobs, logs, run, services, tune, upkeep
from tunehub._cli.console import stderr
from tunehub._embedded import ChildGaveUp
from tunehub._errors import RequestError
from tunehub._settings import is_path, local_path
from tunehub_core.errors import InputError, TuneHubError

_BAD_REQUESTS = {400, 413, 422}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
# What follows the command's first word is the command's own.
app.command(context_settings={"allow_interspersed_args": False})(run.run)
for command in (
    tune.tune,
    inspect.inspect,
    services.serve,
    services.worker,
    jobs.jobs,
    jobs.status,
    jobs.wait,
    jobs.cancel,
    fleet.devices,
    fleet.workers,
    doctor.doctor,
    fetch.fetch,
    services.backup,
):
    app.command()(command)
app.add_typer(logs.app, name="log")
app.add_typer(upkeep.app, name="remove")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(version("tunehub"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Paste TVM's fallback warnings, get a log that makes them go away."""


def _local_paths(_context: object, _parameter: object, given: Any) -> Any:
    if isinstance(given, list | tuple):
        return [local_path(path) for path in given]
    return given and local_path(given)


def _expand_home(command: Any) -> None:
    """In every path of the command and its subcommands. A shell leaves `--data-dir=~/x` alone."""
    declared = signature(command.callback).parameters if command.callback else {}
    for parameter in command.params:
        if parameter.name in declared and is_path(declared[parameter.name].annotation):
            parameter.callback = _local_paths
    for subcommand in getattr(command, "commands", {}).values():
        _expand_home(subcommand)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    command = typer.main.get_command(app)
    _expand_home(command)
    try:
        command(prog_name="tunehub")
    except TuneHubError as error:
        if not isinstance(error, ChildGaveUp):
            stderr.print(f"Error: {error}", style="red")
        refused = isinstance(error, RequestError) and error.status in _BAD_REQUESTS
        sys.exit(2 if refused or isinstance(error, InputError) else 1)
