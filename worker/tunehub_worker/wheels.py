"""Downloads all that a worker installs, for a host that has no network."""

import platform
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from tunehub_core.errors import InputError
from tunehub_worker import own_xgboost, toolchains


def _download(requirements: list[Path], python: str, folder: Path, scratch: Path) -> None:
    # uv can resolve for another Python but not download, and pip the other way round.
    pins, version = scratch / "pins.txt", ["--python-version", python, "--only-binary", ":all:"]
    toolchains.uv("pip", "compile", "--quiet", *version, "-o", pins, *requirements)
    pip = ["tool", "run", "--quiet", "--python", sys.executable, "pip"]
    toolchains.uv(*pip, "download", "--quiet", "--no-deps", *version, "-r", pins, "-d", folder)
    pins.unlink()


def fetch(
    folder: Path, kind: str, engines: list[str], python: str | None, boards: bool = False
) -> None:
    """The toolchains, for CUDA in each version, and TuneHub's own dependencies.

    The host may lack pip, and the GPU checks need psutil.
    """
    python = ".".join((python or platform.python_version()).split(".")[:2])
    if python not in toolchains.PYTHONS:
        raise InputError(
            f"TVM's pinned packages have no wheels for Python {python}. Install one of "
            f"{', '.join(toolchains.PYTHONS)} on the host, and give it as --python-version."
        )
    wanted = {
        tuple(files)
        for engine in engines
        for cuda in toolchains.ANY_CUDA
        if (files := toolchains.requirements(engine, kind, cuda))
    }
    if not wanted:
        raise InputError(f"{engines[0]} has no managed toolchain for {kind}. Use --engine autotvm.")
    if boards:
        wanted.add((toolchains.CROSS_COMPILER,))
    with tempfile.TemporaryDirectory(prefix="tunehub-") as scratch:
        own = Path(scratch) / "tunehub.txt"
        own.write_text(
            "\n".join(
                ["pip", "psutil", own_xgboost.REQUIREMENT, *(metadata.requires("tunehub") or [])]
            )
        )
        for requirements in [(own,), *sorted(wanted)]:
            _download(list(requirements), python, folder, Path(scratch))
