"""Fetches the shared log for a target, and keeps a copy for when the server is away."""

from __future__ import annotations

import hashlib
import io
import json
import logging
import zipfile
from pathlib import Path
from typing import NamedTuple, Protocol

from . import files
from .errors import RequestError, ServerUnavailable

logger = logging.getLogger("tunehub")

ZIP = "application/zip"


class Source(Protocol):
    """A server, or where all of TuneHub is installed, the local store."""

    address: str

    def fetch(
        self, engine: str, target: str, device: str | None, threads: int
    ) -> tuple[str | None, str]:
        """The device, which the source chooses if none is named, and its log."""


class SharedLog(NamedTuple):
    device: str | None
    """None if it is not known."""
    text: str | None
    """None if the server is away, and there is no copy."""
    copy: Path


def log_in(answer: bytes, kind: str) -> str:
    """A zipped MetaSchedule database becomes a log too, with a workload and a record to a line."""
    if kind != ZIP:
        return answer.decode()
    with zipfile.ZipFile(io.BytesIO(answer)) as archive:
        workloads, records = (
            [json.loads(line) for line in archive.read(f"database_{name}.json").splitlines()]
            for name in ("workload", "tuning_record")
        )
    entries = ({"workload": workloads[number], "record": record} for number, record in records)
    return "".join(f"{json.dumps(entry)}\n" for entry in entries)


def count_unchecked(log: str) -> int:
    """The server marks each such record, so a cached log tells of them too."""
    return log.count('"unchecked": true')


def say_what_is_unchecked(log: str) -> None:
    if unchecked := count_unchecked(log):
        logger.warning(
            "%d of the log's records are imported and unchecked, as no worker could build them.",
            unchecked,
        )


def _keep(copy: Path, log: str) -> None:
    try:
        copy.parent.mkdir(parents=True, exist_ok=True)
        files.replace({copy: log.encode()})
    except OSError as error:
        logger.warning(
            "Cannot keep a copy of the shared log in %s (%s). Set TUNEHUB_CACHE_DIR.",
            copy.parent,
            error.strerror,
        )


def _kept(copy: Path, why: Exception) -> str | None:
    try:
        log = copy.read_text()
    except OSError:
        logger.warning("%s There is no cached log, so this build goes without one.", why)
        return None
    logger.warning("%s This build uses the cached log %s.", why, copy)
    return log


def shared_log(
    source: Source, cache: Path, engine: str, target: str, device: str | None, threads: int
) -> SharedLog:
    asked = repr((source.address, engine, target, device or threads))
    copy = cache / "logs" / f"{hashlib.sha256(asked.encode()).hexdigest()[:32]}.log"
    text: str | None
    try:
        device, text = source.fetch(engine, target, device, threads)
    except (ServerUnavailable, RequestError) as error:
        if isinstance(error, RequestError) and error.status < 500:
            raise
        text = _kept(copy, error)
    else:
        if not text:
            logger.warning("TuneHub has no records for '%s' yet.", target)
        _keep(copy, text)
    say_what_is_unchecked(text or "")
    return SharedLog(device, text, copy)
