"""Tells the device from a record's target, in the words that a worker would use for it."""

import re

from tunehub_core.targets import Target

_VENDOR_WORDS = {"nvidia", "geforce", "amd", "intel", "tesla", "r", "tm", "processor"}


def model_of(target: Target) -> str | None:
    model = target.get("model")
    return None if model == "unknown" else model


def device_named_by(target: Target) -> str | None:
    """By -model, or else by -mcpu. A CUDA -arch covers unlike devices, so it names none."""
    model, mcpu = model_of(target), target.get("mcpu")
    # A ROCm device is named for its architecture. TVM fills in gfx900 where it finds none.
    if target.kind == "rocm" and not (model or "").startswith("gfx"):
        model = mcpu or model
    words = re.findall(r"[a-z0-9]+", (model or mcpu or "").lower())
    words = [word for word in words if word not in _VENDOR_WORDS]
    return None if words in ([], ["generic"]) else "-".join([target.kind, *words])[:100]
