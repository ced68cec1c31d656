"""Fetches the shared log for a target, and keeps a copy for when the server is away."""

import logging
from pathlib import Path
from typing import NamedTuple

from tunehub._client import Client, _path
from tunehub._embedded import ChildGaveUp, connect
from tunehub._errors import RequestError, ServerUnavailable
from tunehub._in_build import copies
from tunehub._in_build.server import PATIENCE_SECONDS
from tunehub._local_imports import check_here, import_status
from tunehub._settings import Settings
from tunehub_core.autotvm_log import count_unchecked
from tunehub_core.identity import digest
from tunehub_core.targets import Target

logger = logging.getLogger("tunehub")


class SharedLog(NamedTuple):
    device: str | None
    """None if it is not known."""
    text: str | None
    """None if the server is away, and there is no copy."""
    copy: Path


def _source(settings: Settings) -> str:
    return settings.server or str(settings.data_dir.absolute())


def _fetch(
    client: Client, target: Target, device: str | None, threads: int | None
) -> tuple[str | None, str]:
    """The device, which the server chooses if none is named, and its log."""
    if device:
        return device, client.device_log(device, target=str(target))
    query = {"target": str(target), "threads": threads}
    answer = client._connection.request("GET", _path("logs"), query=query)
    return answer.headers.get("TuneHub-Device"), answer.text


def say_what_is_unchecked(log: str, waiting: int = 0) -> None:
    if unchecked := count_unchecked(log):
        logger.warning(
            "%d of the log's records are imported and unchecked, as no worker could build them.",
            unchecked,
        )
    if waiting:
        logger.warning(
            "%d imported workloads are left out of the log until a worker has checked them.",
            waiting,
        )


def shared_log(
    settings: Settings,
    target: Target,
    device: str | None,
    threads: int | None,
) -> SharedLog:
    name = digest([_source(settings), str(target), device, threads])
    path = settings.cache_dir / "logs" / f"{name}.log"
    try:
        with connect(settings, PATIENCE_SECONDS) as client:
            device, log = _fetch(client, target, device, threads)
            if device and check_here(settings, client, device, count_unchecked(log) > 0):
                device, log = _fetch(client, target, device, threads)
            status = import_status(client, device) if device else None
    except (ServerUnavailable, RequestError, ChildGaveUp) as error:
        if isinstance(error, RequestError) and error.status < 500:
            raise
        why = str(error) or "TuneHub's local store did not open."
        copy = copies.kept(path, why)
        say_what_is_unchecked(copy or "")
        return SharedLog(device, copy, path)
    say_what_is_unchecked(log, status.held + status.waiting if status else 0)
    if not log:
        logger.warning("TuneHub has no records for '%s' yet.", target.for_code())
    copies.keep(path, log)
    return SharedLog(device, log, path)
