"""What a target says about the templates that TVM 0.19 prefers for it."""

import re

from tunehub_core.targets import Target

_BEFORE_SSE42 = re.compile(r"generic|x86-64|i[3-6]86|pentium.*|core2|penryn|nocona|atom|k8|btver1")


def fits(template: str, target: Target) -> bool:
    """Whether the template is written for the target's class of processor, CPU or GPU."""
    for_cpu = template.partition(".")[2].split(".")[0] in ("x86", "arm_cpu")
    return for_cpu == (target.kind == "llvm")


def backend_of(target: Target) -> str:
    """The suffix of the templates that TVM prefers for the target."""
    named = [target.get("device"), *(target.get("keys") or "").split(",")]
    for backend in ("arm_cpu", "bifrost", "mali", "intel_graphics", "adreno"):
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
