"""Where a program runs. Timing and verification reach the device only through a `Runner`."""

from __future__ import annotations

from typing import Any, Iterator, Protocol

from tunehub_engines.reference import Array


class Runner(Protocol):
    device: Any
    """TVM's handle, for timing and for waiting."""
    has_offsets: bool = True
    """Whether a tensor can start elsewhere than its memory does."""

    def load(self, library: str) -> Any:
        """A library of this machine, as a TVM module whose functions run on the device."""

    def upload(self, values: Array) -> Any:
        """A copy on the device. Raises DeviceFault if the device is busy or full."""

    def upload_with_view(self, data: Array, offset: int, shape: list[int], dtype: str) -> Any:
        """A copy of some bytes on the device, and a tensor that lies inside it."""

    def download(self, array: Any) -> Array:
        """A copy on the host."""

    def download_each(self, arrays: list[Any]) -> Iterator[Array]:
        return map(self.download, arrays)
