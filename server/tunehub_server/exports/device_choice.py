"""Chooses the device whose shared log a build is to use."""

from collections.abc import Collection

from tunehub_core.logs.naming import device_named_by, model_of
from tunehub_core.targets import Target, parse_target
from tunehub_core.targets.device_choice import distance, processor_of
from tunehub_core.targets.devices import Device
from tunehub_core.trials import DEFAULT_ENGINE
from tunehub_server.store import devices, summaries
from tunehub_server.store.database import Db


def choose_devices(
    db: Db,
    target: Target,
    threads: int | None,
    live: Collection[str],
    is_private: bool,
    engine: str = DEFAULT_ENGINE,
) -> list[str]:
    """The device that suits best, if any runs the target, and then the same CPU's other devices.

    The device on which fallbacks will be tuned comes first: one in `live` or, in a private store,
    the one whose worker ran last. Of equal ones, the one that was here first does.
    """
    known = devices.known(db)
    if model_of(target) and (named := device_named_by(target)) in known:
        return [named]
    records, worked = summaries.records_by_device(db, engine), devices.with_own_worker(db)

    def rank(device: Device) -> tuple[object, ...]:
        is_live = device.name in live
        is_tuned = is_live or device.name in records
        is_ours = is_tuned and device.name in worked
        gap, is_anothers = distance(device, target, threads)
        joined_at = worked.get(device.name, 0) if is_private else 0
        return not is_live, not is_tuned, not is_ours, gap, -joined_at, is_anothers

    # A device that is known by a -model alone may be anyone's, unless the target names it.
    fitting = [d for d in known.values() if not d.why_not(target)]
    fitting = [d for d in fitting if not model_of(parse_target(d.target))]
    # One with nothing at all, such as the one whose worker only checked an import, comes last.
    useful = [d for d in fitting if d.name in live or devices.has_log(db, d.name, engine)]
    ranked = sorted(useful or fitting, key=rank)
    # Another thread count's record is far better than none, so a new device starts with those.
    alike = [d for d in ranked[1:] if d.threads and processor_of(d) == processor_of(ranked[0])]
    return [device.name for device in ranked[:1] + alike]
