"""What the fork server does to TVM once, so that all its children benefit."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
from typing import Any

import tvm
from tvm import te

_VNNI = "llvm.x86.avx512.vpdpbusd.512"
_LLVM_WITH_BYTE_OPERANDS = 22
# Every child that builds or checks would import these for itself.
_IMPORTED_LATE = ("numpy.random", "tvm.contrib.tvmjs")


def _mend_vnni() -> None:
    """LLVM 22 wants this intrinsic's factors as bytes, and aborts on the words that TVM passes.

    The instruction is the same, so the timings hold for a TVM that was built with an older LLVM.
    """
    call = tvm.tir.call_llvm_pure_intrin

    def call_with_bytes(dtype: str, name: str, *arguments: Any, **options: Any) -> Any:
        if name == _VNNI:
            factors = [tvm.tir.call_intrin("int8x64", "tir.reinterpret", a) for a in arguments[-2:]]
            arguments = (*arguments[:-2], *factors)
        return call(dtype, name, *arguments, **options)

    tvm.tir.call_llvm_pure_intrin = call_with_bytes


def _remember_build_options() -> None:
    """Relay asks for them once for each dimension of each tensor: a third of a small build."""
    compiler = sys.modules.get("tvm.relay.backend.te_compiler")
    if compiler and hasattr(compiler, "libinfo"):
        options = compiler.libinfo()
        vars(compiler)["libinfo"] = lambda: options


def prepare(managed: bool) -> None:
    _remember_build_options()
    for name in _IMPORTED_LATE:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    if managed and tvm.target.codegen.llvm_version_major() >= _LLVM_WITH_BYTE_OPERANDS:
        _mend_vnni()
    # The first build sets up LLVM. Nothing is run, so no thread pool is there to break a fork.
    source = te.placeholder((16,))
    copy = te.compute(source.shape, lambda n: source[n])
    tvm.build(te.create_schedule(copy.op), [source, copy], target="llvm")
    gc.freeze()  # or each child's first collection copies every page that it shares with us
