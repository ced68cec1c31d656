"""Has a private store's imported records checked, by a worker that is started for that."""

import logging
import time

from tunehub._client import Client
from tunehub._private_server.server import ChildGaveUp
from tunehub._private_server.stack import embedded
from tunehub_core.engines import IMPORT_ENGINE
from tunehub_core.runtime.settings import Settings
from tunehub_core.targets import parse_target
from tunehub_core.targets.devices import is_for_a_board

logger = logging.getLogger("tunehub")

_POLL_SECONDS = 0.2


def _kind_to_start(client: Client, name: str, has_unchecked: bool) -> str | None:
    """The kind of worker, if one on this machine may be able to check the device's imports."""
    status = client._import_status(name)
    if not (status.held or status.waiting or has_unchecked):
        return None
    device = next(device for device in client.devices() if device.name == name)
    if device.is_board or is_for_a_board(parse_target(device.target)):
        return None
    if status.held or status.waiting:
        return device.kind

    from tunehub_worker.startup import likely_kinds

    # The store cannot know that this GPU is here until its worker has joined once.
    return device.kind if device.kind != "cpu" and device.kind in likely_kinds() else None


def check_here(settings: Settings, client: Client, device: str, has_unchecked: bool) -> bool:
    """True if a worker ran, so that the device's log may have changed."""
    if settings.server or not (kind := _kind_to_start(client, device, has_unchecked)):
        return False
    logger.warning("Checking the records that were imported for %s.", device)
    try:
        with embedded(settings.data_dir, [["--kind", kind, "--engine", IMPORT_ENGINE]]) as stack:
            stack.await_workers()
            while stack.client._import_status(device).held:
                stack.revive()
                time.sleep(_POLL_SECONDS)
    except ChildGaveUp:  # It has said why. The other records are of use all the same.
        logger.warning("No worker could check them here.")
    return True
