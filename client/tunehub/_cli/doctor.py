"""`tunehub doctor`."""

import typer

from tunehub._cli import options
from tunehub._cli.console import print_json, stdout
from tunehub_core.runtime import log_lines
from tunehub_core.targets import parse_target


def doctor(
    machine: options.Machine,
    target: options.Target = None,
    engine: options.Engine = None,
    json: options.Json = False,
) -> None:
    """Build a conv2d and a dense for a target, and run them. Exits with 1 unless both work."""
    from tunehub_worker.diagnosis import diagnose
    from tunehub_worker.settings import WorkerSettings

    chosen = {"engine": engine, **vars(machine)}
    settings = WorkerSettings.load(**chosen)
    if settings.board:
        settings = WorkerSettings.load(**chosen, target=target)
    log_lines.configure(settings.log_format, embedded=True)
    found = diagnose(parse_target(target) if target is not None else None, settings)
    if json:
        print_json(found)
    else:
        stdout.print(f"Target:  {found.target}")
        stdout.print(f"TVM:     {found.tvm_version or 'not usable'}")
        stdout.print(f"Device:  {found.device or 'none'}")
        stdout.print(f"Builds:  {'yes' if found.builds else 'no'}")
        stdout.print(f"Runs:    {'yes' if found.runs else 'no'}")
        for layer, milliseconds in found.milliseconds.items():
            stdout.print(f"         {layer} in {milliseconds:.3g} ms, untuned")
        for problem in found.problems:
            stdout.print(problem)
    if not found.runs:
        raise typer.Exit(1)
