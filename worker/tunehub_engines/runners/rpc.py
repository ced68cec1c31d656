"""The worker's own tvm.rpc server, and the runner that reaches the device through it."""

from __future__ import annotations

import json
import logging
import multiprocessing
import os
import secrets
import socket
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
import tvm.rpc
from tvm.rpc import server

from tunehub_engines import drivers
from tunehub_engines.contention import Timed
from tunehub_engines.lifetime import die_with_parent
from tunehub_engines.protocol import DeviceFault, cause_of
from tunehub_engines.reference import Array
from tunehub_engines.runners import Runner, cpu_timing
from tunehub_engines.runners.local import LocalRunner

_LOOPBACK = "127.0.0.1"
_UPLOAD, _VIEW, _DOWNLOAD = "tunehub.upload", "tunehub.last_view", "tunehub.download"
_TIME, _GPU_IN_USE, _PID = "tunehub.time", "tunehub.gpu_in_use", "tunehub.pid"
# Arrays travel in this file: the managed TVM's RPC moves only 30 MB a second.
_ARRAY = "array.npy"


def _time_on_cpu(module: Any, name: str, repeat: int, ms: int, *arguments: Any) -> str:
    if repeat:
        return json.dumps(cpu_timing.least(module, name, arguments, repeat, ms))
    return json.dumps(cpu_timing.one_run(module, name, arguments))


def _register(name: str, function: Any) -> None:
    (getattr(tvm, "register_global_func", None) or tvm.register_func)(name, function)


def _save(file: Path, values: Array) -> None:
    """`numpy.save` would not say why a write fell short, as on a full disk."""
    values = np.require(values, requirements="C")
    with file.open("wb") as stream:
        np.lib.format.write_array_header_1_0(
            stream, np.lib.format.header_data_from_array_1_0(values)
        )
        stream.write(values.reshape(-1).view("uint8").data)


def _offer_arrays(local: LocalRunner, file: Path) -> None:
    """Only the server can make a view at an offset, and a call returns one array, so two calls."""
    views = []

    def upload(view: str) -> Any:
        try:
            if not view:
                return local.upload(np.load(file))
            whole, tensor = local.upload_with_view(np.load(file), *json.loads(view))
        except (RuntimeError, MemoryError, OSError) as error:
            return cause_of(error)  # raised, its text would not reach the client
        views.append(tensor)
        return whole

    def download(array: Any) -> str:
        try:
            _save(file, local.download(array))
        except (MemoryError, OSError) as error:
            return repr(error)
        return ""

    _register(_UPLOAD, upload)
    _register(_VIEW, lambda: views.pop())
    _register(_DOWNLOAD, download)


def start_server(local: LocalRunner, folder: str) -> tuple[int, str]:
    """Serve on a free loopback port, to whoever has the key, until this process is killed."""
    listener = socket.create_server((_LOOPBACK, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, key, pid = listener.getsockname()[1], secrets.token_hex(16), os.getpid()
    tempfile.tempdir = folder  # a session that is killed cannot remove its own files
    # If a session dies, the last that this process has printed is taken for the cause.
    server.logger.setLevel(logging.WARNING)
    threading.excepthook = lambda _: None
    _offer_arrays(local, Path(folder, _ARRAY))
    _register(_TIME, _time_on_cpu)
    _register(_GPU_IN_USE, drivers.others_use)
    _register(_PID, lambda: os.getpid())
    # Each session is a fork of this process, and so has the GPU back ends but no driver state.
    multiprocessing.set_start_method("fork", force=True)
    os.register_at_fork(after_in_child=lambda: die_with_parent(pid))
    # tvm.rpc.Server would import TVM anew in another process, and cannot ask for a free port.
    # The loop's name is private, but the same in both of the pinned versions.
    arguments = (listener, port, key, None, None, None)
    threading.Thread(target=server._listen_loop, args=arguments, daemon=True).start()
    return port, key


class RpcRunner(Runner):
    """The server shares this machine's disk, so a library is loaded from where it lies."""

    def __init__(self, port: int, key: str, folder: str, kind: str, index: int) -> None:
        self._remote, self._file = tvm.rpc.connect(_LOOPBACK, port, key), Path(folder, _ARRAY)
        self.device, self._place = self._remote.device(kind, index), (kind, index)
        self._time = self._remote.get_function(_TIME)
        self.pid = int(self._remote.get_function(_PID)())
        """Of the process that runs the kernels."""

    def time_on_cpu(
        self, module: Any, name: str, arguments: list[Any], repeat: int, ms: int
    ) -> Timed:
        """The least of a time evaluator's repeats. With a `repeat` of 0, one plain run."""
        return Timed(*json.loads(self._time(module, name, repeat, ms, *arguments)))

    def others_use_the_gpu(self) -> bool:
        return bool(self._remote.get_function(_GPU_IN_USE)(*self._place))

    def load(self, library: str) -> Any:
        return self._remote.load_module(library)

    def upload(self, values: Array, view: str = "") -> Any:
        try:
            _save(self._file, values)
            array = self._remote.get_function(_UPLOAD)(view)
        except (RuntimeError, MemoryError, OSError) as error:
            raise DeviceFault(str(error)) from error
        if isinstance(array, str):
            raise DeviceFault(array)
        return array

    def upload_with_view(self, data: Array, offset: int, shape: list[int], dtype: str) -> Any:
        whole = self.upload(data, json.dumps([offset, shape, dtype]))
        return whole, self._remote.get_function(_VIEW)()

    def download(self, array: Any) -> Array:
        self.device.sync()  # so that a kernel's error comes with its text
        if failure := self._remote.get_function(_DOWNLOAD)(array):
            raise DeviceFault(failure)
        return np.load(self._file)
