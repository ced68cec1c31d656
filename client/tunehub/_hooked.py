"""Runs a command once, with the hook in each Python that it starts."""

import contextlib
import os
import shutil
import signal
import socketserver
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tunehub._in_build import hook
from tunehub_core.errors import InputError

_SOURCES = Path(hook.__file__).parent
_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_POLL_SECONDS = 0.02
_NOTES = (hook.FALLBACKS, hook.WORKLOADS)


@dataclass(frozen=True)
class Outcome:
    status: int
    """As a shell gives it: 128 and the signal's number, if one ended the command."""
    interrupted: bool
    hooked: bool
    """Whether the hook started in any Python."""
    fallbacks: str
    """As build output, in the order in which the build named them."""
    workloads: str
    """The same, with those that our log answered."""


def _copy_hook(folder: Path) -> None:
    """A copy, as the command must not see the packages that lie beside TuneHub."""
    package = folder / "_tunehub_hook"
    package.mkdir()
    (package / "__init__.py").touch()
    for name in ("hook.py", "dispatch.py"):
        shutil.copy(_SOURCES / name, package)
    shutil.copy(_SOURCES / "sitecustomize.py", folder)
    for name in _NOTES:
        (folder / name).touch()


@contextlib.contextmanager
def _serving(path: Path, log_for: Callable[[str], str]) -> Iterator[None]:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                if target := self.rfile.readline().decode().strip():
                    self.wfile.write(log_for(target).encode())

    with socketserver.UnixStreamServer(str(path), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _has_the_keyboard() -> bool:
    for stream in range(3):
        with contextlib.suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False


def _start(command: list[str], folder: Path) -> "subprocess.Popen[bytes]":
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    try:
        # It keeps what make or a shell has opened for it, such as a job server's pipes.
        return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, close_fds=False)
    except OSError as error:
        raise InputError(
            f"Cannot run {command[0]}: {error.strerror}. "
            "Give the whole command, as in `tunehub run -- python build.py`."
        ) from None


def _run_to_its_end(command: list[str], folder: Path) -> tuple[int, bool]:
    """Its status, and whether we were told to end meanwhile."""
    received: set[int] = set()
    child = None

    def pass_on(number: int, _: object) -> None:
        received.add(number)
        # A terminal sends these to the command too, which must not get them twice.
        if child and (number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_keyboard()):
            child.send_signal(number)

    numbers = [signal.Signals[name] for name in _PASSED_ON]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        child = _start(command, folder)
        for early in [*received]:
            child.send_signal(early)
        status = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    told_to_end = bool(received - {signal.SIGUSR1, signal.SIGUSR2})
    return status if status >= 0 else 128 - status, told_to_end


def run(command: list[str], log_for: Callable[[str], str]) -> Outcome:
    """The command has our own streams. `log_for` gets each target as its TVM prints it."""
    with tempfile.TemporaryDirectory(prefix="tunehub-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        _copy_hook(folder)
        with _serving(folder / hook.SOCKET, log_for):
            status, interrupted = _run_to_its_end(command, folder)
        notes = ((folder / name).read_text() for name in _NOTES)
        return Outcome(status, interrupted, (folder / hook.STARTED).exists(), *notes)
