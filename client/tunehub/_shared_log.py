"""Fetches the shared log for a target, and keeps a copy for when the server is away."""

import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

from tunehub._client import Client, _path
from tunehub._embedded import ChildGaveUp, connect
from tunehub._errors import RequestError, ServerUnavailable
from tunehub._in_build import copies
from tunehub._in_build.server import PATIENCE_SECONDS
from tunehub._local_imports import check_here, import_status
from tunehub._settings import Settings
from tunehub_core.autotvm_log import count_unchecked
from tunehub_core.competing_keys import CompetingKeys
from tunehub_core.device_choice import thread_gap
from tunehub_core.identity import digest
from tunehub_core.targets import Target

logger = logging.getLogger("tunehub")


class SharedLog(NamedTuple):
    device: str | None
    """None if it is not known."""
    text: str | None
    """None if the server is away, and there is no copy."""
    copy: Path


class LastJob:
    """The job that last tuned a command in this folder, and chose its layouts together."""

    def __init__(self, settings: Settings, command: list[str], device: str | None) -> None:
        name = digest([_source(settings), device, str(Path.cwd()), command])
        self._path = settings.cache_dir / "logs" / f"{name}.job"
        self.id = self._path.read_text() if self._path.is_file() else None

    def remember(self, job_id: str) -> None:
        self.id = job_id
        copies.keep(self._path, job_id)


def _source(settings: Settings) -> str:
    return settings.server or str(settings.data_dir.absolute())


def _key(line: str) -> list[Any]:
    _, template, arguments, _ = json.loads(line)["input"]
    return [template, *arguments]


def _device_of_job(client: Client, job_id: str, target: Target, threads: int | None) -> str | None:
    """Of equal devices the server may choose another, which lacks what this job tuned."""
    try:
        names = client.job(job_id).devices
    except RequestError as error:
        if error.status >= 500:
            raise
        return None  # it was removed
    used = [device for device in client.devices() if device.name in names]
    fitting = [d.name for d in used if not (d.why_not(target) or thread_gap(d, threads))]
    return fitting[0] if len(fitting) == 1 else None


def _convolutions_of_job(client: Client, job_id: str, target: Target, device: str) -> list[str]:
    try:
        job = client.job(job_id)
        has_its_layouts = job.state in ("succeeded", "partial")
        if not has_its_layouts or all(workload.device != device for workload in job.workloads):
            return []
        log = client.job_log(job_id, target=str(target))
    except RequestError as error:
        if error.status >= 500:
            raise
        return []  # it was removed, or has nothing for this target
    return [line for line in log.splitlines(keepends=True) if "conv2d" in _key(line)[0]]


def _overlaid(log: str, own: list[str]) -> str:
    keys = CompetingKeys(map(_key, own))
    return "".join([*(line for line in log.splitlines(True) if _key(line) not in keys), *own])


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
    job_id: str | None = None,
    threads: int | None = None,
) -> SharedLog:
    """A job's convolutions, if one is named, take the place of the shared ones."""
    name = digest([_source(settings), str(target), device, threads, *filter(None, [job_id])])
    path = settings.cache_dir / "logs" / f"{name}.log"
    try:
        with connect(settings, PATIENCE_SECONDS) as client:
            if job_id and not device:
                device = _device_of_job(client, job_id, target, threads)
            device, log = _fetch(client, target, device, threads)
            if device and check_here(settings, client, device, count_unchecked(log) > 0):
                device, log = _fetch(client, target, device, threads)
            status = import_status(client, device) if device else None
            if device and job_id and (own := _convolutions_of_job(client, job_id, target, device)):
                log = _overlaid(log, own)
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
