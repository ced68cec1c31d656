"""Answers that are files."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Hashable

from fastapi import Response

from tunehub_server.exports.by_engine import Output

ZIP = "application/zip"
_MOST_TAGS = 10_000


def download(output: Output) -> Response:
    """A log as it is, or a database zipped. The same files always give the same bytes."""
    if isinstance(output, str):
        return Response(output, media_type="text/plain")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in output.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, text, zipfile.ZIP_DEFLATED)
    return Response(buffer.getvalue(), media_type=ZIP)


def with_etag(response: Response, if_none_match: str | None) -> Response:
    """The response, or 304 if the client has its body."""
    tag = f'"{hashlib.sha256(response.body).hexdigest()[:32]}"'
    if tag in (if_none_match or ""):
        response = Response(status_code=304)
    response.headers["ETag"] = tag
    return response


class Tags:
    """Remembers each download's ETag, so that it need not be made again to answer 304."""

    def __init__(self) -> None:
        self._known: dict[Hashable, str] = {}

    def answer(
        self, version: Hashable, make: Callable[[], Output], if_none_match: str | None
    ) -> Response:
        """As `with_etag`. Equal versions must give equal files."""
        if (tag := self._known.get(version)) and tag in (if_none_match or ""):
            return Response(status_code=304, headers={"ETag": tag})
        response = with_etag(download(make()), if_none_match)
        if len(self._known) >= _MOST_TAGS:
            self._known.clear()
        self._known[version] = response.headers["ETag"]
        return response
