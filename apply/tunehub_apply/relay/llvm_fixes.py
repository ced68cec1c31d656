"""Where TVM 0.19 and a recent LLVM disagree, and what a build then needs."""

from __future__ import annotations

import contextlib
from typing import Any, Callable, TypeVar

import tvm

from .recipe import NO_CSE

Result = TypeVar("Result")

_REJECTED = "LLVM module verification failed"
_VNNI = "llvm.x86.avx512.vpdpbusd.512"
_LLVM_WITH_BYTE_OPERANDS = 22

needed: set[str] = set()
"""What the builds of this process have needed so far, as `Model.build_settings` names it."""


def built(build: Callable[[dict[str, Any]], Result]) -> Result:
    """Call it with the config for a PassContext: none, unless LLVM rejects the code without.

    LLVM does that to the debug information of some variables that hold a common subexpression.
    """
    if "disable_cse" not in needed:
        try:
            return build({})
        except tvm.TVMError as error:
            if _REJECTED not in str(error):
                raise
        needed.add("disable_cse")
    return build(NO_CSE)


def vnni_aborts() -> bool:
    """LLVM 22 wants VNNI's factors as bytes, and aborts on the words that TVM passes."""
    return bool(tvm.target.codegen.llvm_version_major() >= _LLVM_WITH_BYTE_OPERANDS)


def install() -> contextlib.ExitStack:
    """Mend VNNI, until the stack that this gives is closed.

    The instruction stays the same, so the timings hold for a TVM with an older LLVM.
    """
    undo, call = contextlib.ExitStack(), tvm.tir.call_llvm_pure_intrin

    def call_with_bytes(dtype: str, name: str, *arguments: Any, **options: Any) -> Any:
        if name == _VNNI and vnni_aborts():
            needed.add("vnni_bytes")
            factors = [tvm.tir.call_intrin("int8x64", "tir.reinterpret", a) for a in arguments[-2:]]
            arguments = (*arguments[:-2], *factors)
        return call(dtype, name, *arguments, **options)

    undo.callback(setattr, tvm.tir, "call_llvm_pure_intrin", call)
    tvm.tir.call_llvm_pure_intrin = call_with_bytes
    return undo
