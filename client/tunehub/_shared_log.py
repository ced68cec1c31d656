"""Fetches the shared log for a target, and keeps a copy for when the server is away."""

import logging
from pathlib import Path
from typing import NamedTuple

from tunehub._embedded import ChildGaveUp, connect
from tunehub._errors import RequestError, ServerUnavailable
from tunehub._in_build import copies
from tunehub._in_build.server import PATIENCE_SECONDS
from tunehub._settings import Settings
from tunehub_core.device_choice import choose_device
from tunehub_core.identity import digest
from tunehub_core.targets import Target

logger = logging.getLogger("tunehub")


class SharedLog(NamedTuple):
    device: str | None
    """None if it is not known."""
    text: str | None
    """None if the server is away, and there is no copy."""
    copy: Path


def shared_log(settings: Settings, target: Target, device: str | None) -> SharedLog:
    source = settings.server or str(settings.data_dir.absolute())
    path = settings.cache_dir / "logs" / f"{digest([source, str(target), device])}.log"
    try:
        with connect(settings, PATIENCE_SECONDS) as client:
            device = device or choose_device(client.devices(), target)
            log = client.device_log(device, target=str(target)) if device else ""
    except (ServerUnavailable, RequestError, ChildGaveUp) as error:
        if isinstance(error, RequestError) and error.status < 500:
            raise
        why = str(error) or "TuneHub's local store did not open."
        return SharedLog(device, copies.kept(path, why), path)
    if not log:
        logger.warning("TuneHub has no records for '%s' yet.", target.for_code())
    copies.keep(path, log)
    return SharedLog(device, log, path)
