"""Describes a GPU that TVM has found. Never fork after asking one."""

from __future__ import annotations

import ctypes
import itertools
from typing import Any

import tvm

from tunehub_engines import drivers
from tunehub_engines.protocol import Description, MissingTools

# Operations a second that no compute unit reaches. Drivers report base clocks, or none at all, so
# the clock is a ceiling too. The widest GPU unit does 16,384 int8 tensor operations a cycle, and
# a CPU core 256 with AVX-512 VNNI.
_GPU_UNIT_FLOPS = 16384 * 4e9
_CPU_CORE_FLOPS = 256 * 6e9

# TVM's `max_num_threads` for OpenCL, with which untunable schedules split their loops.
_DEFAULT_NUM_THREADS = 256

_CL_MEM_CONTEXT = 0x1106
_CL_CONTEXT_DEVICES = 0x1081
_CL_DEVICE_TYPE = 0x1000
_CL_DEVICE_TYPE_CPU = 2


def _exists(kind: str, index: int) -> bool:
    try:
        return bool(tvm.device(kind, index).exist)
    except RuntimeError:  # HIP reports a driver that has no device as an error.
        return False


def _opencl_query(call: str, handle: int, parameter: int) -> int:
    """The first word of an answer, which may be a list of all of a platform's devices."""
    answer = (ctypes.c_uint64 * 256)()
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    status = drivers.opencl_function(call)(ctypes.c_void_p(handle), parameter, size, answer, None)
    if status:
        raise MissingTools(f"The OpenCL driver answered {call} with error {status}. Update it.")
    return int(answer[0])


def _opencl_is_cpu(device: Any) -> bool:
    """TVM does not tell, so ask OpenCL about a buffer's context, which never mixes device types."""
    array = tvm.nd.empty((1,), "uint8", device)
    memory = ctypes.c_void_p.from_address(array.handle.contents.data).value or 0
    context = _opencl_query("clGetMemObjectInfo", memory, _CL_MEM_CONTEXT)
    first_device = _opencl_query("clGetContextInfo", context, _CL_CONTEXT_DEVICES)
    device_type = _opencl_query("clGetDeviceInfo", first_device, _CL_DEVICE_TYPE)
    return bool(device_type & _CL_DEVICE_TYPE_CPU)


def _architecture(kind: str, device: Any, gfx: str) -> tuple[str, str]:
    """Its name, and the start of a target string for it."""
    if kind == "cuda":
        arch = "sm_" + str(device.compute_version).replace(".", "")
        return arch, f"cuda -arch={arch}"
    if kind == "rocm":
        return gfx, f"rocm -mcpu={gfx}"
    # Never raised: kernels would then differ from those that the user's plain target gives.
    threads = int(device.max_threads_per_block)
    return "", "opencl" if threads >= _DEFAULT_NUM_THREADS else f"opencl -max_num_threads={threads}"


def describe(kind: str, index: int) -> Description:
    if not _exists(kind, index):
        count = next(other for other in itertools.count() if not _exists(kind, other))
        raise drivers.no_device(kind, index, count)
    device = tvm.device(kind, index)
    gfx = drivers.rocm_architecture(index) if kind == "rocm" else ""
    return description(kind, device, gfx, on_host=kind == "opencl" and _opencl_is_cpu(device))


def description(kind: str, device: Any, gfx: str, on_host: bool) -> Description:
    """`gfx` is a ROCm device's architecture, which TVM cannot tell."""
    arch, target = _architecture(kind, device, gfx)
    threads, shared = int(device.max_threads_per_block), int(device.max_shared_memory_per_block)
    x, y, z = device.max_thread_dimensions
    units = int(device.multi_processor_count)
    return Description(
        # HIP has no name for a card that is newer than its table of names.
        model=" ".join(str(device.device_name).split()) or arch,
        arch=arch,
        target=(
            f"{target} -max_threads_per_block={threads} -max_shared_memory_per_block={shared} "
            f"-thread_warp_size={device.warp_size}"
        ),
        peak_flops=units * (_CPU_CORE_FLOPS if on_host else _GPU_UNIT_FLOPS),
        on_host=on_host,
        units=units,
        limits={
            "max_threads_per_block": threads,
            "max_shared_memory_per_block": shared,
            "max_thread_x": x,
            "max_thread_y": y,
            "max_thread_z": z,
        },
        machine="",
        features=[],
        features_of={},
    )
