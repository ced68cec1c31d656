"""What a target says about the templates that TVM 0.19 prefers for it."""

import re

from tunehub_core.targets import Target

_BEFORE_SSE42 = re.compile(r"generic|x86-64|i[3-6]86|pentium.*|core2|penryn|nocona|atom|k8|btver1")

HARDWARE = {
    "arm_cpu": "an Arm CPU",
    "bifrost": "a Mali GPU",
    "mali": "a Mali GPU",
    "intel_graphics": "an Intel GPU",
    "adreno": "an Adreno GPU",
}
"""The back ends that have templates for one maker's processors, and what those are called."""


def hardware_of(template: str) -> str | None:
    """None for a template that serves any CPU, or any GPU."""
    suffix = template.partition(".")[2].split(".")[0]
    return HARDWARE.get("adreno" if suffix == "image2d" else suffix)


def fits(template: str, target: Target) -> bool:
    """Whether the template is written for the target's processor. Arm takes x86's too."""
    if hardware := hardware_of(template):
        return hardware == HARDWARE.get(backend_of(target))
    return template.endswith(".x86") == (target.kind == "llvm")


def why_unfit(template: str, target: Target) -> str | None:
    if fits(template, target):
        return None
    hardware = hardware_of(template) or ("a GPU" if target.kind == "llvm" else "a CPU")
    return (
        f"{template} is written for {hardware}, so it is not timed for '{target.for_code()}'. "
        f"Tune it on {hardware}, or send the output of a Relay build for this target."
    )


def backend_of(target: Target) -> str:
    """The suffix of the templates that TVM prefers for the target."""
    named = [target.get("device"), *(target.get("keys") or "").split(",")]
    for backend in HARDWARE:
        if backend in named:
            return backend
    if target.kind != "llvm":
        return "cuda"
    is_arm = (target.get("mtriple") or "").startswith(("arm", "aarch64"))
    return "arm_cpu" if is_arm and not target.get("keys") else "x86"


def is_aarch64(target: Target) -> bool:
    return backend_of(target) == "arm_cpu" and (target.get("mtriple") or "").startswith("aarch64")


def fills_tensor_cores(target: Target, rows: int, features: int, units: int) -> bool:
    tiles = ((16, 16), (8, 32), (32, 8))
    fills = features % 16 == 0 and any(rows % m == 0 and units % n == 0 for m, n in tiles)
    arch = re.search(r"\d+", target.get("arch") or "")
    return fills and arch is not None and int(arch[0]) >= 70


def has_sse42(target: Target) -> bool:
    features = re.search(r"\+(?:sse4\.2|avx)", target.get("mattr") or "")
    return bool(features) or not _BEFORE_SSE42.fullmatch(target.get("mcpu") or "generic")
