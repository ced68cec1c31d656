"""The device as this very process has it: the RPC server's session, or one under a sanitizer."""

from __future__ import annotations

from typing import Any

import tvm

from tunehub_engines.reference import Array
from tunehub_engines.runners import Runner
from tunehub_engines.runners.offsets import on_device, view_at


class LocalRunner(Runner):
    def __init__(self, kind: str, index: int) -> None:
        self.device = tvm.device(kind, index)

    def load(self, library: str) -> Any:
        return tvm.runtime.load_module(library)

    def upload(self, values: Array) -> Any:
        return on_device(values, self.device)

    def upload_with_view(self, data: Array, offset: int, shape: list[int], dtype: str) -> Any:
        whole = self.upload(data)
        return whole, view_at(whole, offset, shape, dtype)

    def download(self, array: Any) -> Array:
        return array.numpy()
