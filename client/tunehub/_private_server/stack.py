"""The private server with its workers, for as long as a command needs them."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from tunehub._client import TIMEOUT_SECONDS, Client
from tunehub._private_server.folder import lock, open_private, read, write
from tunehub._private_server.server import POLL_SECONDS, STOP_SECONDS, ChildGaveUp, PrivateServer
from tunehub_core.identity import digest
from tunehub_core.runtime.settings import Settings

# The variables that can change which device a worker finds, or what it calls it.
_DEVICE_VARIABLES = ("TUNEHUB_", "TVM_", "CUDA_", "HIP_", "ROCR_", "OCL_", "POCL_")


def worker_setup(workers: Sequence[Sequence[str]]) -> str:
    """Equal for commands whose workers would be alike."""
    variables = {k: v for k, v in os.environ.items() if k.startswith(_DEVICE_VARIABLES)}
    cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
    return digest([cores, variables, workers])


class Stack:
    """The server, and a worker for each list of options.

    Only one command's workers run at a time, as two would spoil each other's timings. They serve
    every command that would start the same ones, and one of those takes over when they go.
    """

    def __init__(self, data_dir: Path, workers: Sequence[Sequence[str]]) -> None:
        self._server = PrivateServer(data_dir)
        self.client, self.own = self._server.client, self._server.own
        self._folder = self._server.folder
        self._options, self._setup = workers, worker_setup(workers)
        self._turn: IO[str] | None = None
        self._workers: list[tuple[Sequence[str], subprocess.Popen[bytes]]] = []
        self._earlier: set[str] = set()

    def _spawn(self, options: Sequence[str]) -> "tuple[Sequence[str], subprocess.Popen[bytes]]":
        assert self._turn
        arguments = ["--server", self._server.url, *options, "--embedded-in", str(os.getpid())]
        # It shares the lock, so that the next command's worker starts only when it is gone.
        return options, self._server.spawn(
            ["worker", *arguments], stdin=subprocess.DEVNULL, pass_fds=[self._turn.fileno()]
        )

    def _take_turn(self) -> list[str] | None:
        """Start our workers if no others run. Gives None if others do that are not like ours.

        Otherwise it gives their devices, of which there are none until they have joined.
        """
        with self._folder.alone():
            file = open_private(self._folder.workers)
            if not lock(file):
                file.close()
                running: dict[str, list[str]] = read(self._folder.workers) or {}
                return running.get(self._setup)
            self._turn = file
            write(file, {self._setup: []})
        self._earlier = set(self._server.workers() or {})
        self._workers = [self._spawn(options) for options in self._options]
        return []

    def start(self) -> None:
        """Until the server answers, and our workers or their like are at least starting."""
        if self._options and self._take_turn() is None:
            print("Waiting for another command, which has other workers here.", file=sys.stderr)
            while self._take_turn() is None:
                time.sleep(POLL_SECONDS)
        while self._server.workers() is None:
            time.sleep(POLL_SECONDS)

    def await_workers(self) -> list[str]:
        """Until each has joined or given up. One working worker is enough. Gives their devices."""
        while not self._turn:
            if devices := self._take_turn():
                return devices
            self._server.revive()
            time.sleep(POLL_SECONDS)
        while alive := [worker for worker in self._workers if worker[1].poll() is None]:
            self._server.check_store()
            known = self._server.workers() or {}
            devices = [device for id_, device in known.items() if id_ not in self._earlier]
            if len(devices) >= len(alive):
                self._workers = alive
                with self._folder.alone():
                    write(self._turn, {self._setup: devices})
                return devices
            time.sleep(POLL_SECONDS)
        raise ChildGaveUp

    def revive(self) -> None:
        """Start again whatever has died, or has left with its command."""
        self._server.revive()
        if self._options and not self._turn:
            self._take_turn()
            if self._turn:
                self.await_workers()
        for number, (options, child) in enumerate(self._workers):
            if (status := child.poll()) is not None:
                if status > 0:
                    raise ChildGaveUp
                self._workers[number] = self._spawn(options)

    def stop(self) -> None:
        for _, child in self._workers:
            child.send_signal(signal.SIGINT)
            try:
                child.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        if self._turn:
            self._turn.close()
        self._server.leave()


@contextlib.contextmanager
def embedded(data_dir: Path, workers: Sequence[Sequence[str]] = ()) -> Iterator[Stack]:
    stack = Stack(data_dir, workers)
    try:
        stack.start()
        yield stack
    finally:
        stack.stop()


@contextlib.contextmanager
def connect(settings: Settings, timeout: float = TIMEOUT_SECONDS) -> Iterator[Client]:
    """A client of the named server, or of the local store's private one."""
    if settings.server:
        with Client(settings.server, token=settings.secret("token"), timeout=timeout) as client:
            yield client
    else:
        with embedded(settings.data_dir) as stack:
            yield stack.client
