"""CUDA in the managed toolchain: TVM's wheel has the runtime, and NVIDIA's wheels the rest."""

from __future__ import annotations

import ctypes
import os
import sysconfig
from pathlib import Path
from typing import Any

_TOOLKIT = Path(sysconfig.get_path("purelib")) / "nvidia/cu13"


def provide_toolkit() -> None:
    """Call it before TVM is imported, which is when that looks for its CUDA runtime."""
    # These are wanted by name, and lie on no search path.
    for name in ("libcudart.so.13", "libnvrtc-builtins.so.13.0", "libnvrtc.so.13"):
        ctypes.CDLL(str(_TOOLKIT / "lib" / name))
    os.environ["CUDA_PATH"] = str(_TOOLKIT)
    # The cache lives in the driver, which NVRTC would start in every builder.
    os.environ["TVM_CUDA_NVRTC_EXTRA_OPTS"] = f"--no-cache -I{_TOOLKIT}/include/cccl"


def hide_gpus() -> None:
    """For a process that only builds. Freeing a module would open a context on the device."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


def compile_without_driver() -> None:
    """With no driver TVM keeps a kernel's source uncompiled, and any build would seem to work."""
    import tvm

    if tvm.get_global_func("ffi.Module.create.cuda", True):
        return
    generate = tvm.get_global_func("target.build.cuda")

    def build(module: Any, target: Any) -> Any:
        built = generate(module, target)
        with target:
            tvm.support.nvcc.compile_cuda(built.inspect_source(), "cubin")
        return built

    tvm.register_global_func("target.build.cuda", build, override=True)
