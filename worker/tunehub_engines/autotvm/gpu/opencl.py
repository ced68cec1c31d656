"""OpenCL: the wheel generates the source, and the device's driver compiles it at the first run."""

from __future__ import annotations

import ctypes
from pathlib import Path
from typing import Any

import tvm

from tunehub_engines.drivers import OPENCL_LOADER
from tunehub_engines.protocol import MissingTools

from . import addon

_SOURCES = ("opencl_device_api.cc", "opencl_module.cc", "texture_pool.cc")


def install(cache: Path) -> None:
    sources = addon.runtime_sources("opencl", _SOURCES)
    try:
        ctypes.CDLL(OPENCL_LOADER)  # It opens no vendor's driver before the first OpenCL call.
    except OSError:
        raise MissingTools(
            f"The OpenCL ICD loader, {OPENCL_LOADER}, is missing. "
            "Install it: apt-get install ocl-icd-libopencl1"
        ) from None
    flags = (*addon.TVM_FLAGS, f"-I{addon.TVM}/3rdparty/OpenCL-Headers")
    addon.Addon("opencl", dict.fromkeys(sources, flags), [f"-l:{OPENCL_LOADER}"]).load(cache)

    generate = tvm.get_global_func("target.build.opencl")

    def build(module: Any, target: Any) -> Any:
        return addon.runnable(generate(module, target), "cl")

    tvm.register_func("target.build.opencl", build, override=True)
