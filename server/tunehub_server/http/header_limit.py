"""uvicorn's fast HTTP parser, with the limit on headers that only its slow one has."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tunehub_core import limits


class HttpProtocol(HttpToolsProtocol):
    _held = 0
    """Bytes that have come since the parser last handed something on."""

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > limits.HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(
                f"The headers are larger than {limits.HEADER_BYTES // 2**10} KiB. Send fewer."
            )

    def on_headers_complete(self) -> None:
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)
