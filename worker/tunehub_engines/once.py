"""Makes a file or a folder that several processes may want at the same time."""

from __future__ import annotations

import fcntl  # A toolchain has no filelock.
import tempfile
from pathlib import Path
from typing import Callable


def made_once(path: Path, make: Callable[[Path], object]) -> Path:
    """Unless it is there, `make` writes a draft into a folder of its own, and the others wait.

    The draft gets its name last, so that what was cut short is started again.
    """
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with Path(f"{path}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                    make(draft := Path(folder, path.name))
                    draft.replace(path)
    return path
