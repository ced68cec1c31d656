"""Small file systems, each in a mount namespace that ends with the command that it was made for."""

import contextlib
import errno
import os
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path


def mounted(folder: Path, options: str = "size=16m") -> list[str]:
    """What to put before a command, for it to find a new tmpfs at the folder."""
    folder.mkdir(exist_ok=True)
    mount = shlex.join(["mount", "-t", "tmpfs", "-o", options, "tmpfs", str(folder)])
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]


def as_seen_by(pid: int, folder: Path) -> Path:
    return Path(f"/proc/{pid}/root{folder}")


@contextlib.contextmanager
def filled(folder: Path, leaving: int = 0) -> Iterator[None]:
    """The room comes back when this ends, even if the namespace's own process has died."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as filler:
        size = os.statvfs(folder)
        assert size.f_blocks * size.f_frsize < 2**30, f"{folder} is no small disk"
        try:
            while filler.write(bytes(2**16)):
                pass
        except OSError as error:
            assert error.errno == errno.ENOSPC
        filler.truncate(max(filler.tell() - leaving, 0))
        yield
