"""Describes this machine's CPU, and which of LLVM's CPUs it can stand in for."""

from __future__ import annotations

import platform
import re
from pathlib import Path
from typing import Iterable

from tvm.target import Target, codegen

from tunehub_engines.protocol import Description

# The instruction sets that LLVM picks from for a kernel. Its other features are tuning hints,
# or instructions that only an intrinsic asks for.
EMITTED = re.compile(
    r"s?sse\d(\.\d)?|avx2?|avx512(f|cd|bw|dq|vl|er|pf|vnni|bf16|fp16|vbmi2?)|avxvnni|avx10.*"
    r"|fma4?|f16c|xop|tbm|bmi2?|amx-(tile|int8|bf16)|egpr"
    r"|neon|sve2?|sme2?|dotprod|fullfp16|i8mm|bf16"
)
_LINUX_NAMES = {
    "sse3": "pni",
    "bmi": "bmi1",
    "neon": "asimd",
    "dotprod": "asimddp",
    "fullfp16": "asimdhp",
}
# No core does more than this, with matrix units and int8.
PEAK_FLOPS_PER_THREAD = 2e13


def _cpuinfo(*names: str) -> str:
    path = Path("/proc/cpuinfo")
    text = path.read_text() if path.exists() else ""
    found = re.search(rf"^(?:{'|'.join(names)})\s*: (.*)$", text, re.MULTILINE)
    return found[1] if found else ""


def _plain(feature: str) -> str:
    return re.sub(r"[-_.]", "", _LINUX_NAMES.get(feature, feature))


def is_among(feature: str, flags: Iterable[str]) -> bool:
    """Whether Linux's flags name one of LLVM's features."""
    return _plain(feature) in map(_plain, flags)


def describe(threads: int) -> Description:
    name, triple = str(codegen.llvm_get_system_cpu()), str(codegen.llvm_get_system_triple())

    def target(cpu: str) -> Target:
        return Target({"kind": "llvm", "mcpu": cpu, "mtriple": triple})

    def features_of(cpu: str) -> set[str]:
        return {str(feature) for feature in codegen.llvm_get_cpu_features(target(cpu))}

    # A virtual machine can hide what the CPU's model has, so Linux has the last word.
    flags = _cpuinfo("flags", "Features").split()
    own = features_of(name)
    hidden = {f for f in own if flags and EMITTED.fullmatch(f) and not is_among(f, flags)}
    needs = {
        str(cpu): {f for f in features_of(str(cpu)) if EMITTED.fullmatch(f)}
        for cpu in codegen.llvm_get_cpu_archlist(target(name))
    }
    runnable = sorted(cpu for cpu in needs if needs[cpu] <= own - hidden)
    # The nearest in all features is of the same maker and family, and so is tuned alike.
    best = name if name in runnable else min(runnable, key=lambda cpu: len(features_of(cpu) ^ own))
    return Description(
        model=_cpuinfo("model name") or name,
        arch=best,
        target=f"llvm -mcpu={best}",
        peak_flops=PEAK_FLOPS_PER_THREAD * threads,
        on_host=True,
        units=threads,
        limits={},
        machine=platform.machine(),
        features=sorted(own - hidden),
        features_of={cpu: sorted(needs[cpu]) for cpu in runnable},
    )
