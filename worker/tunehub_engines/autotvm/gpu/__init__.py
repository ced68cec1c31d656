"""CUDA, ROCm and OpenCL for a TVM 0.19 toolchain.

The managed toolchain's wheel has no GPU runtime, but ships the runtime's sources. `enable` compiles
them into an add-on library, and supplies what the wheel's code generators lack.
"""

from __future__ import annotations

from pathlib import Path

import tvm

from tunehub_apply.relay import rocm_fixes
from tunehub_engines.protocol import MissingTools

from . import cuda, opencl, rocm

__all__ = ["MissingTools", "enable"]

_INSTALL = {"cuda": cuda.install, "opencl": opencl.install, "rocm": rocm.install}
_BUILD_OPTIONS = {"cuda": "USE_CUDA", "opencl": "USE_OPENCL", "rocm": "USE_ROCM and USE_LLVM"}

_installed: set[str] = set()


def enable(kind: str, cache: Path | None) -> None:
    """Make this process, and those it forks, able to build and load modules of this kind.

    With no `cache`, TVM is the user's own build and needs no add-on. No driver is touched, so it
    is safe to fork afterwards. It stays safe only until the process asks a device anything, which
    TVM also does to parse any `rocm` target, or a `cuda` target that has no `-arch`.
    """
    if kind == "cuda":
        cuda.choose_templates_by_target()
    if kind not in _installed:
        if cache is not None:
            _INSTALL[kind](cache)
        if kind == "rocm":
            rocm_fixes.install()
        _installed.add(kind)
    parts = {"code generator": f"target.build.{kind}", "runtime": f"device_api.{kind}"}
    absent = [part for part, name in parts.items() if not tvm.get_global_func(name, True)]
    if absent:
        raise MissingTools(
            f"The TVM in {Path(tvm.__file__).parent} has no {kind} {' or '.join(absent)}. "
            f"Rebuild it with {_BUILD_OPTIONS[kind]} on, or leave out --python to use the "
            "managed toolchain."
        )
