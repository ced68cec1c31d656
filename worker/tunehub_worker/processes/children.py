"""Child processes that answer calls in JSON, under time limits. Any of them may die at any time."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar

from tunehub_core.errors import TuneHubError
from tunehub_engines import contention
from tunehub_engines.protocol import cause_of
from tunehub_worker.processes.watchdog import Watchdog

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_POLL_SECONDS = 0.1
_EXIT_SECONDS = 10
# Enough to reach the cause before a stack trace.
_LAST_WORDS_BYTES, _LAST_WORDS_CHARACTERS = 8000, 600


class ChildError(TuneHubError):
    """A call raised an error in the child."""


class Refused(ChildError):
    """The child says that the request cannot work, however often it is tried."""


class Crashed(ChildError):
    """The child died."""


class DiedInSilence(Crashed):
    """As a process does that is killed from outside, for want of memory perhaps."""


class TimedOut(ChildError):
    """The child took too long, and was killed."""


class DeviceFailed(ChildError):
    """The device or its machine failed, and the program is not to blame."""


_ERRORS = {"refused": Refused, "device": DeviceFailed, "crashed": Crashed, "failed": ChildError}


class Child:
    """The worker's end of one child, which leads a process group."""

    def __init__(self, channel: socket.socket, watchdog: Watchdog) -> None:
        self.pid: int | None = None
        self.kernels_pid: int | None = None
        """The process that runs kernels for it, if another does."""
        self.alive = True
        self.process: subprocess.Popen[bytes] | None = None
        """Set if it is the worker's own child, and not a fork server's."""
        self.output = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `kill`)
        self.channel, self._watchdog = channel, watchdog
        self._received = bytearray()
        self._limit = self._deadline = 0.0
        self._thread_times: dict[int, dict[int, contention.ThreadTimes]] = {}

    def fileno(self) -> int:
        return self.channel.fileno()

    def expect(self, limit: float) -> None:
        self._limit, self._deadline = limit, self._watchdog.clock.now() + limit
        pids = filter(None, [self.pid, self.kernels_pid])
        self._thread_times = {pid: contention.thread_times(pid) for pid in pids}

    def send(
        self,
        limit: float,
        call: Callable[Concatenate[Any, Arguments], object],
        /,
        *positional: Arguments.args,
        **named: Arguments.kwargs,
    ) -> None:
        """`call` is a method of the protocol that the child serves. Only its name is sent."""
        self.expect(limit)
        request = {"call": call.__name__, "positional": positional, "named": named}
        # A child that has died shows when its answer is read.
        with contextlib.suppress(OSError):
            self.channel.settimeout(limit)
            self.channel.sendall(json.dumps(request).encode() + b"\n")

    @property
    def overdue(self) -> bool:
        """The time for which other programs kept it from a core does not count."""
        late = self._watchdog.clock.now() - self._deadline
        waits = (contention.delay_since(t, pid) for pid, t in self._thread_times.items())
        return late > 0 and late > sum(waits)

    def receive(self) -> Any:
        """Wait for the answer to the last call."""
        while not self._received.endswith(b"\n"):
            self._watchdog.check()
            if select.select([self], [], [], 0 if self.overdue else _POLL_SECONDS)[0]:
                self._read()
            elif self.overdue:
                self.kill()
                raise TimedOut(f"it took more than {self._limit:.3g} s")
        answer = json.loads(self._received)
        self._received.clear()
        if "error" in answer:
            raise _ERRORS[answer["kind"]](answer["error"])
        return answer["result"]

    def _read(self) -> None:
        try:
            chunk = self.channel.recv(1 << 20)
        except OSError:
            chunk = b""
        if not chunk:
            crash = self.crash()
            self.kill()
            raise crash
        self._received += chunk

    def call(
        self,
        limit: float,
        call: Callable[Concatenate[Any, Arguments], Result],
        /,
        *positional: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        self.send(limit, call, *positional, **named)
        result: Result = self.receive()
        return result

    def crash(self) -> Crashed:
        """The error for its death, or that of one of its forks."""
        descriptor = self.output.fileno()
        start = max(os.fstat(descriptor).st_size - _LAST_WORDS_BYTES, 0)
        printed = os.pread(descriptor, _LAST_WORDS_BYTES, start).decode(errors="replace")
        if last_words := cause_of(printed)[-_LAST_WORDS_CHARACTERS:]:
            return Crashed(f"its process died, after printing: {last_words}")
        return DiedInSilence("its process died")

    def signal(self, number: int) -> None:
        if self.alive and self.pid is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start = self._watchdog.clock.now()
        self.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)
            self._deadline += self._watchdog.clock.now() - start

    def finish(self, limit: float) -> None:
        """Hang up on a child of our own, and give it so long to end by itself."""
        self.channel.close()
        self.expect(limit)
        while self.process and self.process.poll() is None:
            if self.overdue or self._watchdog.stopped:
                break
            self._watchdog.feed()
            time.sleep(_POLL_SECONDS / 10)
        self.kill()

    def kill(self, wait: bool = False) -> None:
        """With `wait`, until its forks have closed their files too, and so let go of a device."""
        self.signal(signal.SIGKILL)
        if wait and self.alive:
            with self._watchdog.suspended():
                select.select([self], [], [], _EXIT_SECONDS)
        self.alive = False
        self.channel.close()
        self.output.close()
        if self.process is not None:
            self.process.wait()


def spawn(command: list[str], environment: dict[str, str], watchdog: Watchdog) -> Child:
    """Start a program whose standard input is its channel."""
    ours, theirs = socket.socketpair()
    child = Child(ours, watchdog)
    with theirs:
        child.process = subprocess.Popen(
            command,
            stdin=theirs.fileno(),
            stdout=child.output,
            stderr=child.output,
            env=environment,
            start_new_session=True,
        )
    child.pid = child.process.pid
    return child


def wait_for_any(children: list[Child], watchdog: Watchdog, block: bool = True) -> list[Child]:
    """Those of the children that have answered, died or run out of time."""
    while True:
        watchdog.check()
        readable = select.select(children, [], [], _POLL_SECONDS if block else 0)[0]
        done = [child for child in children if child in readable or child.overdue]
        if done or not block:
            return done


@contextlib.contextmanager
def paused(children: Iterable[Child]) -> Iterator[None]:
    """Freeze the children, and the clocks of their time limits."""
    with contextlib.ExitStack() as frozen:
        for child in children:
            frozen.enter_context(child.paused())
        yield
