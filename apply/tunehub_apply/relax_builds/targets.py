"""Today's TVM has dictionaries for targets, and TuneHub has strings."""

from __future__ import annotations

import shlex
from typing import Any


def _spell_value(value: Any) -> str:
    if isinstance(value, (str, int)):
        return str(value)
    return ",".join(map(str, value))


def spell(target: Any) -> str:
    """Such as `llvm -mcpu=znver3`. TVM derives the features from the other options."""
    options = {
        name: _spell_value(value)
        for name, value in sorted(target.export().items())
        if name not in ("kind", "host", "tag") and not name.startswith("feature.")
    }
    words = [f"-{name}={value}" for name, value in options.items() if value]
    return shlex.join([target.kind.name, *words])


def is_for_this_architecture(target: Any) -> bool:
    """Whether the host code of a build for it is in this machine's kind of instructions."""
    from tvm.target import codegen

    here = str(codegen.llvm_get_system_triple())
    cpu = target if target.kind.name == "llvm" else target.host
    triple = here if cpu is None else str(cpu.attrs.get("mtriple") or here)
    return triple.split("-")[0] == here.split("-")[0]
