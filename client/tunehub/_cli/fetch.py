"""`tunehub fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from tunehub._cli.console import stderr
from tunehub_core.engines import ENGINES


def fetch(
    folder: Annotated[Path, typer.Argument(help="Where the wheels go.")],
    kind: Annotated[str, typer.Option(help="The host's device: cpu, cuda, rocm or opencl.")],
    engine: Annotated[
        str | None, typer.Option(help="Only autotvm, relax or metaschedule. By default, all.")
    ] = None,
    python_version: Annotated[
        str | None, typer.Option(help="The host's Python, such as 3.12. By default, this one's.")
    ] = None,
    boards: Annotated[bool, typer.Option("--boards", help="Also what builds for a board.")] = False,
) -> None:
    """Download the wheels that a worker needs on a host with no network.

    Copy the folder there, and name it in TUNEHUB_WHEELS.
    """
    from tunehub_worker import wheels
    from tunehub_worker.settings import WorkerSettings

    settings = WorkerSettings.load(kind=kind, engine=engine)
    engines = [settings.engine] if settings.engine else [*ENGINES]
    wheels.fetch(folder, kind, [*engines], python_version, boards)
    stderr.print(f"{folder} has {len(list(folder.glob('*.whl')))} wheels.")
