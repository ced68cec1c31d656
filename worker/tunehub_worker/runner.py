"""The worker's way to its device: a tvm.rpc server of its own, and one session at a time.

It also tells a failure of the device from a failure of the program that was running there.
"""

import contextlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tunehub_core.devices import Device
from tunehub_core.errors import TuneHubError
from tunehub_engines.protocol import Description, Program, RunnerCalls
from tunehub_worker.processes.children import (
    Child,
    ChildError,
    DeviceFailed,
    Refused,
    TimedOut,
)
from tunehub_worker.processes.engine import PATIENT_SECONDS, Engine

Result = TypeVar("Result")

_START_SECONDS = 120
# Not a dense, which TVM 0.19 as it comes cannot build for ROCm.
_KNOWN_GOOD = "conv2d:1x4x4x4,4x4x1x1"
_CONNECTION_LOST = re.compile(r"kShutdown|kReturn|channel|socket", re.IGNORECASE)
# How much a kernel needs cannot be known: a driver also reserves memory for each thread's stack.
_OUT_OF_MEMORY = re.compile(r"out.?of.?memory|allocation.failure|bad_alloc", re.IGNORECASE)


class DeviceUnavailable(TuneHubError):
    """The device fails whatever it is given. That ends the round, and says nothing of a config."""


class Runner:
    def __init__(self, engine: Engine, device: Device, description: Description) -> None:
        self.engine, self.device, self.description = engine, device, description
        self._server: Child | None = None
        self._session: Child | None = None
        self._open = contextlib.ExitStack()
        with tempfile.TemporaryDirectory(prefix="tunehub-") as folder:
            self._known_good = engine.build_fallback(_KNOWN_GOOD, device.target, Path(folder))
            self._known_good_library = Path(self._known_good["library"]).read_bytes()

    def _connect(self) -> Child:
        folder = self._open.enter_context(tempfile.TemporaryDirectory(prefix="tunehub-"))
        self._server = server = self.engine.fork()
        self._open.callback(server.kill, wait=True)
        port, key = server.call(_START_SECONDS, RunnerCalls.start_server, folder)
        session = self.engine.fork()
        self._open.callback(session.kill)
        session.call(
            _START_SECONDS, RunnerCalls.connect, port, key, folder, self.description["on_host"]
        )
        return session

    def release(self) -> None:
        """End the session. The device is free for another process when this returns."""
        self._server = self._session = None
        self._open.close()

    def _attempt(self, use: Callable[[Child], Result]) -> Result:
        """After any failure the server is replaced, so a device fault cannot spoil later trials."""
        try:
            self._session = self._session or self._connect()
            return use(self._session)
        except BaseException as error:
            server, session = self._server, self._session
            # An error inside a kernel's host code ends the session, and only the server knows why.
            lost = type(error) is ChildError and _CONNECTION_LOST.search(str(error))
            crash = server.crash() if server and lost else None
            self.release()
            if session is None and isinstance(error, ChildError):
                raise DeviceFailed(crash or error) from None
            if crash:
                raise crash from None
            raise

    def _unavailable(self, error: ChildError) -> DeviceUnavailable:
        return DeviceUnavailable(
            f"{self.device.name} is busy, full or failing: {str(error).rstrip('.')}. "
            "End what else is using it, and submit the job again: its trials are kept."
        )

    def prove(self) -> None:
        """Raise DeviceUnavailable unless a known-good kernel runs, in a session of its own."""
        with tempfile.NamedTemporaryFile(prefix="tunehub-", suffix=".so") as library:
            Path(library.name).write_bytes(self._known_good_library)
            program = self._known_good | {"library": library.name}
            self.release()
            try:
                self._attempt(lambda s: s.call(_START_SECONDS, RunnerCalls.run, program))
            except ChildError as error:
                raise self._unavailable(error) from None
            self.release()

    def prove_after(self, error: ChildError) -> None:
        """Raise DeviceUnavailable if the error may be the device's doing."""
        if _OUT_OF_MEMORY.search(str(error)):
            raise self._unavailable(error) from None
        self.prove()

    def _use(self, use: Callable[[Child], Result], is_retry: bool = False) -> Result:
        """Raises ChildError only where the program is to blame."""
        try:
            return self._attempt(use)
        except ChildError as error:
            if is_retry and isinstance(error, DeviceFailed):
                raise self._unavailable(error) from None
            self.prove_after(error)
            if is_retry or isinstance(error, Refused | TimedOut):
                raise
        return self._use(use, is_retry=True)  # the first failure may have been someone else's doing

    def measure(self, program: Program, best: float | None, limit: float) -> float:
        return self._use(lambda s: s.call(limit, RunnerCalls.measure, program, best))

    def race(self, programs: list[Program], turns: int) -> list[float]:
        return self._use(lambda s: s.call(PATIENT_SECONDS, RunnerCalls.race, programs, turns))

    def check(self, program: Program) -> list[str]:
        """In a new session, so that no other kernel's stray write can have spoilt anything."""
        self.release()
        return self._use(lambda s: s.call(PATIENT_SECONDS, RunnerCalls.check, program))

    def close(self) -> None:
        self.release()
        self.engine.close()
