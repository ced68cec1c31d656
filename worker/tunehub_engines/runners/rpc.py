"""The worker's own tvm.rpc server, and the runner that reaches the device through it."""

from __future__ import annotations

import contextlib
import json
import logging
import multiprocessing
import os
import secrets
import socket
import tempfile
import threading
from typing import Any, Iterator

import numpy as np
import tvm.rpc
from tvm.rpc import server

from tunehub_engines.lifetime import die_with_parent
from tunehub_engines.protocol import DeviceFault
from tunehub_engines.reference import Array
from tunehub_engines.runners.local import LocalRunner
from tunehub_engines.runners.offsets import on_device

_LOOPBACK = "127.0.0.1"
_ALLOCATE, _VIEW = "tunehub.allocate_with_view", "tunehub.last_view"


def _offer_views(local: LocalRunner) -> None:
    """Only the server can make a view at an offset, and a call returns one array, so two calls."""
    views = []

    def allocate(request: str) -> Any:
        size, *view = json.loads(request)
        whole, tensor = local.upload_with_view(np.zeros(size, "uint8"), *view)
        views.append(tensor)
        return whole

    register = getattr(tvm, "register_global_func", None) or tvm.register_func
    register(_ALLOCATE, allocate)
    register(_VIEW, lambda: views.pop())


def start_server(local: LocalRunner, folder: str) -> tuple[int, str]:
    """Serve on a free loopback port, to whoever has the key, until this process is killed."""
    listener = socket.create_server((_LOOPBACK, 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, key, pid = listener.getsockname()[1], secrets.token_hex(16), os.getpid()
    tempfile.tempdir = folder  # a session that is killed cannot remove its own files
    # If a session dies, the last that this process has printed is taken for the cause.
    server.logger.setLevel(logging.WARNING)
    threading.excepthook = lambda _: None
    _offer_views(local)
    # Each session is a fork of this process, and so has the GPU back ends but no driver state.
    multiprocessing.set_start_method("fork", force=True)
    os.register_at_fork(after_in_child=lambda: die_with_parent(pid))
    # tvm.rpc.Server would import TVM anew in another process, and cannot ask for a free port.
    # The loop's name is private, but the same in both of the pinned versions.
    arguments = (listener, port, key, None, None, None)
    threading.Thread(target=server._listen_loop, args=arguments, daemon=True).start()
    return port, key


@contextlib.contextmanager
def _blaming_the_device() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        raise DeviceFault(str(error)) from error


class RpcRunner:
    """The server shares this machine's disk, so a library is loaded from where it lies."""

    def __init__(self, port: int, key: str, kind: str, index: int) -> None:
        self._remote = tvm.rpc.connect(_LOOPBACK, port, key)
        self.device = self._remote.device(kind, index)

    def load(self, library: str) -> Any:
        return self._remote.load_module(library)

    def upload(self, values: Array) -> Any:
        with _blaming_the_device():
            return on_device(values, self.device)

    def upload_with_view(self, data: Array, offset: int, shape: list[int], dtype: str) -> Any:
        with _blaming_the_device():
            request = json.dumps([data.size, offset, shape, dtype])
            whole = self._remote.get_function(_ALLOCATE)(request)
            whole.copyfrom(data)
            return whole, self._remote.get_function(_VIEW)()
