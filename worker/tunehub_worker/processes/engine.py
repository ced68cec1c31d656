"""The worker's handle on an engine: a fork server in a toolchain, from which children come."""

import contextlib
import json
import re
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate

import tunehub_apply
import tunehub_engines
from tunehub_core.operators.layers import parse_layer
from tunehub_core.trials import Template
from tunehub_engines.protocol import EngineCalls, Program
from tunehub_worker import toolchains
from tunehub_worker.processes.children import (
    Arguments,
    Child,
    ChildError,
    Crashed,
    Result,
    TimedOut,
    spawn,
)
from tunehub_worker.processes.watchdog import Watchdog
from tunehub_worker.toolchains import Toolchain, ToolchainError

PATIENT_SECONDS = 300.0
"""The limit on work that is known to be sound, such as planning or building a fallback."""

# The first start compiles the GPU back ends.
_START_SECONDS = 900
_FORK_SECONDS = 10
_CLOSE_SECONDS = 2
_UNWRITABLE = re.compile("Read-only file system|Permission denied|No space left")


class Engine:
    def __init__(
        self,
        name: str | None,
        toolchain: Toolchain,
        kind: str,
        index: int,
        variables: dict[str, str],
        watchdog: Watchdog,
        linker: list[str] | None = None,
    ) -> None:
        self.name, self.watchdog = name or "", watchdog
        """With None it is whichever the toolchain has, which is known after the first call."""
        self.toolchain = toolchain
        addons = toolchain.addons and str(toolchain.addons)
        setup = json.dumps(
            {"engine": name, "kind": kind, "index": index, "addons": addons, "linker": linker}
        )
        main = Path(tunehub_engines.__file__).with_name("__main__.py")
        self.command = [str(toolchain.python), str(main), setup, *tunehub_apply.__path__]
        self.environment = toolchain.environment() | variables
        self._server: Child | None = None
        self._started_at = time.time()
        self._templates: dict[tuple[str, str], Template] = {}

    def _start(self) -> Child:
        self.close()
        self._started_at = time.time()
        try:
            server = spawn(self.command, self.environment, self.watchdog)
        except OSError as error:
            raise ToolchainError(f"Cannot run {self.command[0]}: {error.strerror}.") from None
        server.expect(_START_SECONDS)
        try:
            self.name = server.receive()
        except BaseException as error:
            server.kill()
            if isinstance(error, ChildError):
                cause = f"TVM in {self.command[0]} cannot be used: {error}"
                if self.toolchain.addons and _UNWRITABLE.search(cause):
                    cause += ". Set TUNEHUB_CACHE_DIR to a folder that you can write to."
                raise ToolchainError(cause) from None
            raise
        self._server = server
        return server

    def _fork(self, server: Child) -> Child:
        ours, theirs = socket.socketpair()
        child = Child(ours, self.watchdog)
        with theirs, contextlib.suppress(OSError):
            socket.send_fds(server.channel, [b"."], [theirs.fileno(), child.output.fileno()])
        child.expect(_FORK_SECONDS)
        try:
            child.pid = child.receive()
        except BaseException:
            child.kill()
            raise
        return child

    def fork(self) -> Child:
        """A process that has imported TVM and done nothing else."""
        if self._server is not None:
            with contextlib.suppress(Crashed, TimedOut):
                return self._fork(self._server)
        return self._fork(self._start())

    def call(
        self,
        limit: float,
        call: Callable[Concatenate[Any, Arguments], Result],
        /,
        *positional: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        """Make one call in a process of its own."""
        child = self.fork()
        try:
            return child.call(limit, call, *positional, **named)
        finally:
            child.kill(wait=True)

    def build_fallback(self, layer: str, target: str, folder: Path) -> Program:
        """Build TVM's default config of a layer, as a candidate."""
        operator = parse_layer(layer).model_dump()
        if not (template := self._templates.get((layer, target))):
            planned = self.call(PATIENT_SECONDS, EngineCalls.plan, operator, target)
            template = Template.model_validate(planned["templates"][0])
            self._templates[layer, target] = template
        return self.call(
            PATIENT_SECONDS,
            EngineCalls.build,
            operator,
            template.key,
            template.fallback,
            target,
            limits={},
            path=str(folder / f"{operator['op']}.so"),
        )

    def repair(self) -> bool:
        """Install a damaged toolchain anew. True if that was done, here or by another worker."""
        with self.watchdog.suspended():
            repaired = toolchains.repair(self.toolchain, self._started_at)
        if repaired:
            self.close()
        return repaired

    def repairing(self, attempt: Callable[[], Result]) -> Result:
        """Make the attempt, and again if it failed on a toolchain that was damaged."""
        try:
            return attempt()
        except (ToolchainError, ChildError):
            if not self.repair():
                raise
        return attempt()

    def close(self) -> None:
        """End the fork server. Hanging up first lets it end its children."""
        if self._server is not None:
            self._server.finish(_CLOSE_SECONDS)
        self._server = None
