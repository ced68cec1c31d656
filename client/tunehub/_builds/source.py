"""Where a build's shared log comes from: the named server, or else the local store."""

import logging

from tunehub._client import Client, _path
from tunehub._private_server.imports import check_here
from tunehub._private_server.server import ChildGaveUp
from tunehub._private_server.stack import connect
from tunehub_apply.records import count_unchecked, log_in
from tunehub_apply.server import PATIENCE_SECONDS
from tunehub_core.engines import engine_named
from tunehub_core.errors import ServerUnavailable
from tunehub_core.runtime.settings import Settings
from tunehub_core.targets import parse_target

logger = logging.getLogger("tunehub")


def say_what_waits(client: Client, device: str) -> None:
    status = client._import_status(device)
    if waiting := status.held + status.waiting:
        logger.warning(
            "%d imported workloads are left out of the log until a worker has checked them.",
            waiting,
        )


def _ask(
    client: Client, engine: str, target: str, device: str | None, threads: int
) -> tuple[str | None, str]:
    path = _path("logs", device) if device else _path("logs")
    query = {"engine": engine, "target": target, "threads": None if device else threads}
    answer = client._connection.request("GET", path, query=query)
    log = log_in(answer.content, answer.headers.get("content-type", ""))
    return device or answer.headers.get("TuneHub-Device"), log


class LogSource:
    """A `tunehub_apply.records.Source`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.address = settings.server or str(settings.data_dir.absolute())

    def fetch(
        self, engine: str, target: str, device: str | None, threads: int
    ) -> tuple[str | None, str]:
        target = str(parse_target(target))
        try:
            with connect(self._settings, PATIENCE_SECONDS) as client:
                device, log = _ask(client, engine, target, device, threads)
                if device and engine_named(engine).checks_imports:
                    if check_here(self._settings, client, device, count_unchecked(log) > 0):
                        log = _ask(client, engine, target, device, threads)[1]
                    say_what_waits(client, device)
                return device, log
        except ChildGaveUp:
            raise ServerUnavailable("TuneHub's local store did not open.") from None
