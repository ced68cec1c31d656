"""A tiny library that asks the board's C library what tvm.rpc has no function for."""

from __future__ import annotations

import base64
import tempfile
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tvm

from tunehub_engines import linking
from tunehub_engines.protocol import BOARD_TARGETS
from tunehub_engines.runners.remote.runner import RemoteRunner

_NAME_BYTES, _MASK_BYTES, _MOST_FILE_BYTES = 128, 128, 2**17


def _function(name: str, sizes: list[int], body: Any) -> Any:
    """`body` gets a builder, and a pointer for each of the function's arrays of bytes."""
    tir = tvm.tir  # not imported above, as MetaSchedule's TVM has none and loads this module too
    builder, buffers = tir.ir_builder.create(), [tir.decl_buffer((n,), "uint8") for n in sizes]
    body(builder, *(buffer.data for buffer in buffers))
    return tir.PrimFunc(buffers, builder.get()).with_attr("global_symbol", name)


def build(machine: str) -> str:
    """The library, in Base64."""
    tir = tvm.tir

    def size(count: int) -> Any:
        return tir.const(count, "int32" if machine == "armv7l" else "int64")

    def read(builder: Any, name: Any, text: Any) -> None:
        file = builder.let("file", tir.call_extern("handle", "fopen", name, "r"))
        with builder.if_scope(tir.Not(tir.isnullptr(file))):
            most = size(_MOST_FILE_BYTES)
            builder.emit(tir.call_extern(most.dtype, "fread", text, size(1), most, file))
            builder.emit(tir.call_extern("int32", "fclose", file))

    def pin(builder: Any, mask: Any, threads: Any) -> None:
        builder.emit(tir.call_extern("int32", "setenv", "TVM_NUM_THREADS", threads, 1))
        # Its threads then inherit our cores. TVM would otherwise bind them to cores of its choice.
        builder.emit(tir.call_extern("int32", "setenv", "TVM_BIND_THREADS", "0", 1))
        builder.emit(tir.call_extern("int32", "sched_setaffinity", 0, size(_MASK_BYTES), mask))

    functions = {
        "read_file": _function("read_file", [_NAME_BYTES, _MOST_FILE_BYTES], read),
        "pin_threads": _function("pin_threads", [_MASK_BYTES, _NAME_BYTES], pin),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "probe.so")
        linking.export(tvm.build(tvm.IRModule(functions), target=BOARD_TARGETS[machine]), str(path))
        return base64.b64encode(path.read_bytes()).decode()


class Probe:
    def __init__(self, runner: RemoteRunner, library: str) -> None:
        """`runner` is that of the board's CPU."""
        self._runner, self._module = runner, runner.send(base64.b64decode(library))

    def _text(self, text: str) -> Any:
        return self._runner.upload(np.frombuffer(text.encode().ljust(_NAME_BYTES, b"\0"), "uint8"))

    def read(self, path: str) -> str:
        """Empty if there is no such file."""
        text = self._runner.upload(np.zeros(_MOST_FILE_BYTES, "uint8"))
        self._module["read_file"].start(self._text(path), text)
        return str(self._runner.download(text).tobytes().rstrip(b"\0").decode(errors="replace"))

    def pin(self, cores: list[int], threads: int) -> Iterator[None]:
        """Yields between its round trips. No kernel can start in fewer, and so none before it."""
        mask = np.packbits(np.isin(np.arange(8 * _MASK_BYTES), cores), bitorder="little")
        arguments = self._runner.upload(mask), self._text(str(threads))
        configure = self._runner.function("runtime.config_threadpool")
        yield
        pin_threads = self._module["pin_threads"]
        yield
        pin_threads.start(*arguments)
        # TVM would otherwise use no more threads than the board has big cores.
        configure.start(1, threads)
