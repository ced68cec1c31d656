"""Arrays that lie inside a larger one, so that guard zones can surround a kernel's buffers.

TVM's own views record where they start in `DLTensor.byte_offset`, and compiled kernels refuse any
offset but zero. These views move the data handle instead.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import tvm

from tunehub_engines.drivers import opencl_function

# Enough for TVM's kernels (64 bytes) and for the base address of any OpenCL device's sub-buffers.
ALIGNMENT = 4096

_CL_BUFFER_CREATE_TYPE_REGION = 0x1220
# TVM 0.19's arrays. Later versions call them tensors, and hide their handles.
_HAS_NDARRAY = hasattr(tvm, "nd")


class _OpenCLBuffer(ctypes.Structure):
    """The start of TVM's `cl::BufferDescriptor`, to which an OpenCL array's `data` points."""

    _fields_ = (("memory", ctypes.c_void_p), ("host_mapping", ctypes.c_void_p))


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_rank_and_dtype", ctypes.c_int32 * 4),
        ("shape_and_strides", ctypes.c_void_p * 2),
        ("byte_offset", ctypes.c_uint64),
    )


def on_device(values: Any, device: Any) -> Any:
    """A copy of a NumPy array, in either TVM."""
    return (tvm.nd.array if _HAS_NDARRAY else tvm.runtime.tensor)(values, device)


def _moved(view: Any, byte_offset: int) -> Any:
    """DLPack hands out a copy of the view's description, which can be changed on its way back."""
    capsule = view._to_dlpack()
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    tensor = _DLTensor.from_address(address_of(capsule, b"dltensor"))
    tensor.data, tensor.byte_offset = tensor.data + tensor.byte_offset + byte_offset, 0
    return tvm.runtime.from_dlpack(capsule)


def view_at(array: Any, byte_offset: int, shape: Sequence[int], dtype: str) -> Any:
    """Return an NDArray that aliases the local NDArray `array` from `byte_offset` on.

    The view holds the memory natively, so it may outlive every Python reference to `array`, and a
    function that an RPC server exports may return it.
    """
    shape = tuple(int(extent) for extent in shape)
    size, available = _size(shape, dtype), _size(array.shape, array.dtype)
    if byte_offset < 0 or byte_offset % ALIGNMENT:
        raise ValueError(f"A view must start at a multiple of {ALIGNMENT}, not at {byte_offset}.")
    if byte_offset + size > available:
        raise ValueError(
            f"A view of {size} bytes at {byte_offset} does not fit an array of {available} bytes."
        )
    if not _HAS_NDARRAY:
        return _moved(array._create_view(shape, dtype), byte_offset)
    start = array.handle.contents.byte_offset + byte_offset
    device = array.device
    if device.device_type == device.kDLOpenCL:
        return _sub_buffer(array, start, size, shape, dtype)
    if device.device_type not in (device.kDLCPU, device.kDLCUDA, device.kDLROCM):
        raise ValueError(f"Views need a local cpu, cuda, rocm or opencl array, not {device}.")
    # TVM frees a view by releasing its parent, never through `data`, which is therefore ours.
    view = array._create_view(shape, dtype)
    view.handle.contents.data += start
    view.handle.contents.byte_offset = 0
    return view


def _size(shape: Sequence[int], dtype: str) -> int:
    element = tvm.runtime.DataType(dtype)
    return math.prod(shape) * ((int(element.bits) * int(element.lanes) + 7) // 8)


def _sub_buffer(array: Any, start: int, size: int, shape: Sequence[int], dtype: str) -> Any:
    """Put a sub-buffer in place of a new array's memory, so that TVM releases it with that array.

    OpenCL itself keeps a buffer for as long as one of its sub-buffers lives.
    """
    parent = _OpenCLBuffer.from_address(array.handle.contents.data)
    if parent.host_mapping:
        raise ValueError("Views need a TVM that was built without USE_OPENCL_ENABLE_HOST_PTR.")
    view = tvm.nd.empty(shape, dtype, array.device)
    create = opencl_function("clCreateSubBuffer")
    create.restype = ctypes.c_void_p
    status = ctypes.c_int32()
    memory = create(
        ctypes.c_void_p(parent.memory),
        ctypes.c_uint64(0),  # The parent's access flags.
        ctypes.c_uint32(_CL_BUFFER_CREATE_TYPE_REGION),
        (ctypes.c_size_t * 2)(start, size),
        ctypes.byref(status),
    )
    if status.value:
        raise ValueError(f"OpenCL refused a view of {size} bytes at {start}: error {status.value}.")
    own = _OpenCLBuffer.from_address(view.handle.contents.data)
    opencl_function("clReleaseMemObject")(ctypes.c_void_p(own.memory))
    own.memory = memory
    return view
