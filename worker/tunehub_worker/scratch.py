"""The one folder that holds all temporary files of a worker and its children."""

import contextlib
import fcntl
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tunehub_core.errors import TuneHubError

_LEAST_FREE_BYTES = 2**20
# Its input ends when the worker does, however that ends. A builder can outlive it by a moment.
_REMOVE_AT_END = 'read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }'


class ScratchError(TuneHubError):
    """Kernels cannot be written to the temporary folder, or cannot be loaded from it."""

    def __init__(self, cause: object) -> None:
        place = Path(tempfile.tempdir).parent if tempfile.tempdir else "TMPDIR"
        super().__init__(
            f"Cannot keep temporary files in {place}: {str(cause).rstrip('.')}. "
            "Make room there, or set TMPDIR to another folder."
        )


def check() -> None:
    """Raise ScratchError or OSError if the folder is unfit. Tools seldom say why they failed."""
    folder = Path(tempfile.gettempdir())
    disk = os.statvfs(folder)
    if disk.f_flag & getattr(os, "ST_NOEXEC", 0):
        raise TuneHubError(
            f"Kernels cannot be loaded from {folder.parent}, as it is mounted noexec. "
            "Set TMPDIR to a folder that is not, or mount it with exec."
        )
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES:
        raise ScratchError("its disk is full")


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


class Scratch:
    """Until it is closed, `tempfile` and every child use it. It is locked, to show it in use."""

    def __init__(self) -> None:
        # A lock does not show on another host that shares the disk.
        prefix = f"tunehub-worker-{socket.gethostname()}-"
        self._open = contextlib.ExitStack()
        try:
            self._parent = Path(tempfile.gettempdir())
            self._folder = self._parent / f"{prefix}{secrets.token_hex(4)}"
            # These are left where a worker's whole family was killed at once.
            for abandoned in self._parent.glob(f"{prefix}{'?' * 8}"):
                with contextlib.suppress(OSError):
                    os.close(_lock(abandoned))
                    shutil.rmtree(abandoned)
            remover = ["/bin/sh", "-c", _REMOVE_AT_END, str(self._folder)]
            self._open.enter_context(
                subprocess.Popen(remover, stdin=subprocess.PIPE, start_new_session=True)
            )
            tempfile.tempdir = os.environ["TMPDIR"] = str(self._folder)
            self._create()
        except OSError as error:
            raise ScratchError(error.strerror) from None

    def _create(self) -> None:
        # It gets its name once it is locked, or another worker could take it for abandoned.
        draft = Path(tempfile.mkdtemp(prefix="tunehub-", dir=self._parent))
        self._open.callback(os.close, _lock(draft))
        draft.rename(self._folder)

    def clear(self) -> None:
        """Remove what killed children left, and make the folder again if it was taken away."""
        with contextlib.suppress(OSError):
            if not self._folder.exists():
                self._create()
            for entry in self._folder.iterdir():
                if not entry.is_socket():  # ssh's, to a board
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()

    def close(self) -> None:
        tempfile.tempdir = os.environ["TMPDIR"] = str(self._parent)
        self._open.close()
