"""Finds damage in a Python environment, by the hashes that its packages were installed with."""

import base64
import csv
import hashlib
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

_IS_ITS_OWN = "import sys; sys.exit(sys.prefix == sys.base_prefix)"


def _changed_file(record: Path) -> Path | None:
    for name, checksum, _ in csv.reader(record.read_text(encoding="utf-8").splitlines()):
        if checksum:
            path, (algorithm, _, expected) = record.parents[1] / name, checksum.partition("=")
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, algorithm).digest()
            if base64.urlsafe_b64encode(digest).rstrip(b"=").decode() != expected.rstrip("="):
                return path
    return None


def damage(folder: Path, pins: Iterable[Path]) -> str | None:
    """The first thing that is wrong. It reads every file, so it is for use after a failure."""
    python = folder / "bin" / "python"
    packages = list(folder.glob("lib/*/site-packages/*.dist-info"))
    installed = {package.name.partition("-")[0].lower() for package in packages}
    for name in re.findall(r"^([\w-]+)==[^;\n]*$", "\n".join(p.read_text() for p in pins), re.M):
        if name.replace("-", "_").lower() not in installed:
            return f"{name} is missing from {folder}"
    try:
        if subprocess.run([python, "-I", "-c", _IS_ITS_OWN], capture_output=True).returncode:
            return f"{python} does not run"
        for package in packages:
            if changed := _changed_file(package / "RECORD"):
                return f"{changed} has changed"
    except (OSError, ValueError) as error:
        return str(error)
    return None
