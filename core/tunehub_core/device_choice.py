"""Chooses the device whose shared log a build is to use."""

from collections.abc import Callable

from tunehub_core.errors import InputError
from tunehub_core.log_reading.naming import device_named_by, model_of
from tunehub_core.messages import DeviceStatus
from tunehub_core.targets import Target, parse_target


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
            f"Several devices run '{target.for_code()}', so name one with device= or --device: "
            f"{', '.join(device.name for device in fitting)}."
        )
    return fitting[0].name if fitting else None
