"""What the kernels need to know about a processor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import tvm


@dataclass(frozen=True)
class Cpu:
    lanes: int
    """How many floats a vector register holds."""
    registers: int
    cache: int
    """How many floats a core's second-level cache holds. Targets do not say, so it is typical."""
    threads: int

    @classmethod
    def of(cls, target: Any, threads: int = 1) -> Cpu:
        target = tvm.target.Target(target)
        if target.kind.name != "llvm":
            raise ValueError(f"The kernels need an llvm target, and this is {target.kind.name}.")
        machine = str(target.attrs.get("mtriple") or tvm.target.codegen.llvm_get_system_triple())
        if machine.startswith(("x86", "i386", "i686")):
            if tvm.target.codegen.target_has_features("avx512f", target):
                return cls(lanes=16, registers=32, cache=1 << 18, threads=threads)
            if tvm.target.codegen.target_has_features("avx", target):
                return cls(lanes=8, registers=16, cache=1 << 17, threads=threads)
        registers = 32 if machine.startswith(("aarch64", "arm64")) else 16
        return cls(lanes=4, registers=registers, cache=1 << 17, threads=threads)
