"""CUDA: the wheel generates the source, and NVRTC compiles it to a cubin."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tvm
from tvm.contrib import nvcc

from tunehub_engines.drivers import OLDEST_CUDA_ARCH
from tunehub_engines.protocol import MissingTools

from . import addon

_NVIDIA = addon.SITE_PACKAGES / "nvidia"
_SOURCES = ("cuda_device_api.cc", "cuda_module.cc")


@dataclass(frozen=True)
class _Toolkit:
    """CUDA as NVIDIA's wheels have it. Version 12 keeps each wheel in a folder of its own."""

    major: int
    minor: int
    nvrtc: Path
    runtime: Path
    cccl: Path
    crt: Path

    @property
    def oldest_arch(self) -> int:
        return OLDEST_CUDA_ARCH[self.major]

    @property
    def include_flags(self) -> list[str]:
        folders = dict.fromkeys([self.runtime, self.cccl, self.crt])
        return [f"-I{folder}/include" for folder in folders]


_CUDA_13 = _Toolkit(13, 0, *[_NVIDIA / "cu13"] * 4)
_CUDA_12 = _Toolkit(
    12, 9, *(_NVIDIA / f"cuda_{part}" for part in ("nvrtc", "runtime", "cccl", "nvcc"))
)


def _number(arch: str) -> int:
    return int("".join(filter(str.isdigit, str(arch))) or 0)


def install(cache: Path) -> None:
    sources = addon.runtime_sources("cuda", _SOURCES)
    sources += [addon.NATIVE / "cuda_codegen.cc", addon.NATIVE / "cuda_driver.cc"]
    toolkit = _CUDA_12 if _CUDA_12.nvrtc.exists() else _CUDA_13
    compiler = toolkit.nvrtc / f"lib/libnvrtc.so.{toolkit.major}"
    runtime = toolkit.runtime / f"lib/libcudart.so.{toolkit.major}"
    extras = {
        "nvidia-cuda-cccl": toolkit.cccl / "include/nv/target",
        "nvidia-cuda-crt": toolkit.crt / "include/crt/host_config.h",
        "nvidia-cuda-nvrtc": compiler,
        "nvidia-cuda-runtime": runtime,
    }
    addon.require_extras("cuda", extras)
    # These are wanted by name later, and lie on no search path.
    builtins = compiler.with_name(f"libnvrtc-builtins.so.{toolkit.major}.{toolkit.minor}")
    for library in (runtime, builtins):
        ctypes.CDLL(str(library))
    nvrtc = ctypes.CDLL(str(compiler))
    addon.Addon(
        "cuda",
        dict.fromkeys(sources, (*addon.TVM_FLAGS, *toolkit.include_flags)),
        [f"-L{runtime.parent}", f"-l:{runtime.name}", "-ldl"],
        [toolkit.runtime / "include/cuda_runtime_api.h"],
    ).load(cache)

    generate = tvm.get_global_func("tunehub.cuda.generate")
    create_module = tvm.get_global_func("tunehub.cuda.create_module")

    def build(module: Any, target: Any) -> Any:
        if _number(target.arch) < toolkit.oldest_arch:
            raise MissingTools(
                f"This toolchain has CUDA {toolkit.major}, which builds for "
                f"sm_{toolkit.oldest_arch} and later, not {target.arch}. Give the target the "
                "GPU's -arch: TVM assumes sm_50 when it sees no GPU."
            )
        source = str(generate(module.functions))
        return create_module(_compile(nvrtc, toolkit, source, str(target.arch)), module, source)

    tvm.register_func("target.build.cuda", build, override=True)


def _compile(nvrtc: ctypes.CDLL, toolkit: _Toolkit, source: str, arch: str) -> bytearray:
    """Compile in this process: nvcc would spend most of its time on the host's C++ headers."""
    # The cache lives in the driver, which NVRTC would load and start in every builder.
    flags = [f"--gpu-architecture={arch}", *toolkit.include_flags, "--no-cache"]
    options = [flag.encode() for flag in flags]
    program = ctypes.c_void_p()
    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"tvm.cu", 0, None, None):
        raise MemoryError("NVRTC could not create a program.")

    def fetch(what: str) -> bytearray:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{what}"](program, buffer)
        return bytearray(buffer.raw)

    try:
        arguments = (ctypes.c_char_p * len(options))(*options)
        if nvrtc.nvrtcCompileProgram(program, len(options), arguments):
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise RuntimeError(f"NVRTC could not compile the kernel for {arch}:\n{log[:2000]}")
        return fetch("CUBIN")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def choose_templates_by_target() -> None:
    """Have Relay ask the target whether there are tensor cores.

    It asks GPU 0, which may be another model than ours, and starts the driver in every builder.
    With no GPU it does read the target, but fails on the three digits of sm_100 and later.
    """
    ask = nvcc.have_tensorcore

    def have_tensorcore(compute_version: str | None = None, target: Any = None) -> Any:
        if compute_version is None and target is not None and "arch" in target.attrs:
            compute_version = "{}.{}".format(*divmod(_number(target.attrs["arch"]), 10))
        return ask(compute_version, target)

    nvcc.have_tensorcore = have_tensorcore
