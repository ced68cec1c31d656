"""What the fork server does to TVM once, so that all its children benefit."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys

import tvm
from tvm import te

from tunehub_apply.relay import llvm_fixes

# Every child that builds or checks would import these for itself.
_IMPORTED_LATE = ("numpy.random", "tvm.contrib.tvmjs")


def _remember_build_options() -> None:
    """Relay asks for them once for each dimension of each tensor: a third of a small build."""
    compiler = sys.modules.get("tvm.relay.backend.te_compiler")
    if compiler and hasattr(compiler, "libinfo"):
        options = compiler.libinfo()
        vars(compiler)["libinfo"] = lambda: options


def prepare() -> None:
    _remember_build_options()
    for name in _IMPORTED_LATE:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    llvm_fixes.install()
    # The first build sets up LLVM. Nothing is run, so no thread pool is there to break a fork.
    source = te.placeholder((16,))
    copy = te.compute(source.shape, lambda n: source[n])
    tvm.build(te.create_schedule(copy.op), [source, copy], target="llvm")
    gc.freeze()  # or each child's first collection copies every page that it shares with us
