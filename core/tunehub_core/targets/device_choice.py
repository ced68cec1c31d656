"""Ranks devices for a build, so that its log comes from the device that its jobs go to."""

import math

from tunehub_core.targets import Target
from tunehub_core.targets.devices import Device


def processor_of(device: Device) -> tuple[str, str, str]:
    """Equal for devices that differ only in their thread count."""
    return device.kind, device.model, device.target


def thread_gap(device: Device, threads: int | None) -> float:
    """How far the device's timings are from those of a program with so many threads."""
    if threads is None or device.kind != "cpu" or device.is_board:
        return 0
    return abs(math.log(device.threads / threads)) if device.threads else math.inf


def distance(device: Device, target: Target, threads: int | None) -> tuple[float, bool]:
    """Of the devices that run the target, the one with the least suits it best."""
    is_its_own = device.tuning_target(target) == device.tuning_target(None)
    return thread_gap(device, threads), not is_its_own
