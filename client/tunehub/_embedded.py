"""Embedded mode: the same server and workers, as private child processes."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tunehub._client import TIMEOUT_SECONDS, Client
from tunehub._errors import ServerUnavailable
from tunehub._settings import Settings
from tunehub_core.errors import TuneHubError

_POLL_SECONDS = 0.05
_STOP_SECONDS = 10
# Settings that are meant for a real deployment, and must not reach a private one.
_NOT_INHERITED = ("TUNEHUB_TOKEN", "TUNEHUB_WORKER_", "TUNEHUB_REDIS", "TUNEHUB_OPEN_READING")


class ChildGaveUp(TuneHubError):
    """A child ended early, and has said why on the terminal that it shares with us."""


class Stack:
    def __init__(self, data_dir: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = str(probe.getsockname()[1])
        self._data_dir, self._url = data_dir, f"http://127.0.0.1:{self._port}"
        token = secrets.token_hex(16)
        self._environment = {
            k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)
        }
        self._environment |= {"TUNEHUB_TOKEN": token, "TUNEHUB_WORKER_TOKEN": secrets.token_hex(16)}
        self.client = Client(self._url, token=token)
        self._children: list[subprocess.Popen[bytes]] = []

    def _spawn(self, arguments: Sequence[str]) -> "subprocess.Popen[bytes]":
        # A session of its own keeps Ctrl-C away: we first cancel the job, then stop the child.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "tunehub", *arguments, "--embedded-in", str(os.getpid())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,
        )

    def start(self, workers: Sequence[Sequence[str]]) -> None:
        """Start the server, and a worker for each list of options. Only the server is awaited."""
        place = ["--host", "127.0.0.1", "--port", self._port, "--data-dir", str(self._data_dir)]
        self._children.append(self._spawn(["serve", *place]))
        for options in workers:
            self._children.append(self._spawn(["worker", "--server", self._url, *options]))
        while self._joined() is None:
            time.sleep(_POLL_SECONDS)

    def _joined(self) -> int | None:
        """How many workers have joined, or None while the server is starting."""
        if self._children[0].poll() is not None:
            raise ChildGaveUp
        try:
            return len(self.client.workers())
        except ServerUnavailable:
            return None

    def await_workers(self) -> None:
        """Until each has joined or given up. One working worker is enough."""
        server, *started = self._children
        while alive := [worker for worker in started if worker.poll() is None]:
            if (self._joined() or 0) >= len(alive):
                self._children = [server, *alive]
                return
            time.sleep(_POLL_SECONDS)
        raise ChildGaveUp

    def revive(self) -> None:
        """Start again any child that has died. The store has all that it had measured."""
        for number, child in enumerate(self._children):
            if (status := child.poll()) is not None:
                if status > 0:
                    raise ChildGaveUp
                assert isinstance(child.args, list)
                arguments = child.args[4:-2]
                if number == 0 and "--resume" not in arguments:
                    arguments.append("--resume")
                self._children[number] = self._spawn(arguments)

    def stop(self) -> None:
        self.client.close()
        for child in reversed(self._children):
            child.send_signal(signal.SIGINT)
            try:
                child.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()


@contextlib.contextmanager
def embedded(data_dir: Path, workers: Sequence[Sequence[str]] = ()) -> Iterator[Stack]:
    stack = Stack(data_dir)
    try:
        stack.start(workers)
        yield stack
    finally:
        stack.stop()


@contextlib.contextmanager
def connect(settings: Settings, timeout: float = TIMEOUT_SECONDS) -> Iterator[Client]:
    """A client of the named server, or of a private one with no workers on the local store."""
    if settings.server:
        with Client(settings.server, token=settings.secret("token"), timeout=timeout) as client:
            yield client
    else:
        with embedded(settings.data_dir) as stack:
            yield stack.client
