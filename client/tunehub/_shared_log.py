"""Fetches the shared log for a target, and keeps a copy for when the server is away."""

import logging
from collections.abc import Callable
from pathlib import Path

from tunehub import _files
from tunehub._embedded import ChildGaveUp, connect
from tunehub._errors import RequestError, ServerUnavailable
from tunehub._settings import Settings
from tunehub_core.errors import InputError
from tunehub_core.identity import digest
from tunehub_core.log_reading.naming import device_named_by, model_of
from tunehub_core.messages import DeviceStatus
from tunehub_core.targets import Target, parse_target

logger = logging.getLogger("tunehub")

PATIENCE_SECONDS = 15
"""How long a build waits for a server that does not answer."""


def choose_device(devices: list[DeviceStatus], target: Target) -> str | None:
    """None if no device runs the target. InputError if the user must choose."""
    named = device_named_by(target)
    if model_of(target) and named in [device.name for device in devices]:
        return named
    # A device that is known by a -model alone may be anyone's, unless the target names it.
    fitting = [d for d in devices if not d.why_not(target) and not model_of(parse_target(d.target))]
    preferences: list[Callable[[DeviceStatus], bool]] = [
        lambda device: bool(device.workers or device.records),
        lambda device: device.tuning_target(target) == device.tuning_target(None),
    ]
    for preferred in preferences:
        fitting = list(filter(preferred, fitting)) or fitting
    if len(fitting) > 1:
        raise InputError(
            f"Several devices run '{target.for_code()}', so pass device= with one of them: "
            f"{', '.join(device.name for device in fitting)}."
        )
    return fitting[0].name if fitting else None


def _keep(path: Path, log: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Builds run side by side, and one cut-off line would fail TVM's whole load.
        _files.replace({path: log.encode()})
    except OSError as error:
        logger.warning(
            "Cannot keep a copy of the shared log in %s (%s). Set TUNEHUB_CACHE_DIR.",
            path.parent,
            error.strerror,
        )


def _kept(path: Path, why: str) -> str:
    try:
        log = path.read_text()
    except OSError:
        logger.warning("%s There is no cached log, so this build goes without one.", why)
        return ""
    logger.warning("%s This build uses the cached log %s.", why, path)
    return log


def shared_log(settings: Settings, target: Target, device: str | None) -> tuple[str | None, str]:
    """The device, if it is known, and its records for the target."""
    source = settings.server or str(settings.data_dir.absolute())
    path = settings.cache_dir / "logs" / f"{digest([source, str(target), device])}.log"
    try:
        with connect(settings, PATIENCE_SECONDS) as client:
            device = device or choose_device(client.devices(), target)
            log = client.device_log(device, target=str(target)) if device else ""
    except (ServerUnavailable, RequestError, ChildGaveUp) as error:
        if isinstance(error, RequestError) and error.status < 500:
            raise
        return device, _kept(path, str(error) or "TuneHub's local store did not open.")
    if not log:
        logger.warning("TuneHub has no records for '%s' yet.", target.for_code())
    _keep(path, log)
    return device, log
