"""Where the commands on one private store find each other, their server and their workers.

Each of those holds a lock on a file here. The system frees it however its holder ends. These are
not filelock's, as they have content, are looked at without being taken, and pass to children.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


def lock(file: IO[str], wait: bool = False, shared: bool = False) -> bool:
    import fcntl  # Windows has none, and can still use a server

    try:
        how = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(file, how if wait else how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open() as file:
        return not lock(file, shared=True)
    return False


def open_private(path: Path) -> IO[str]:
    return open(path, "a+", errors="replace", opener=lambda name, how: os.open(name, how, 0o600))


def read(path: Path) -> Any:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_text())
    return None


def write(file: IO[str], content: object) -> None:
    file.truncate(0)
    print(json.dumps(content), file=file, flush=True)


class PrivateFolder:
    def __init__(self, data_dir: Path) -> None:
        self.path = data_dir / "private"
        self.server = self.path / "server"
        """Held by the server. It has the address and the tokens."""
        self.server_log = self.path / "server.log"
        self.workers = self.path / "workers"
        """Held by the command whose workers may run. It says how they are set up."""

    def commands(self) -> list[Path]:
        """A file for each command, living or not, with the ids of its jobs."""
        return list(self.path.glob("command-*"))

    def is_in_use(self) -> bool:
        return any(map(is_held, self.commands()))

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Keeps the others from looking at or changing these files."""
        with open_private(self.path / "lock") as file:
            lock(file, wait=True)
            yield
