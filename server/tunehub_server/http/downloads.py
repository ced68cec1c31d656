"""Answers that are files."""

import asyncio
import hashlib
import io
import zipfile
from collections.abc import Callable, Hashable

from fastapi import Response

from tunehub_apply.records import count_unchecked
from tunehub_server.exports.by_engine import Output

ZIP = "application/zip"
_MOST_KEPT, _MOST_BYTES = 1000, 128 * 2**20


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


def _log_download(output: Output) -> Response:
    response = with_etag(download(output), None)
    if isinstance(output, str):
        response.headers["TuneHub-Unchecked"] = str(count_unchecked(output))
    return response


class SharedDownloads:
    """Makes each download once, however many ask for it, and keeps the latest ones."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Response] = {}
        # Those who wait for it hold no thread, so the other routes go on being answered.
        self._making = asyncio.Lock()

    def _keep(self, version: Hashable, response: Response) -> None:
        self._made[version] = response
        sizes = [len(made.body) for made in self._made.values()]
        while len(sizes) > _MOST_KEPT or (len(sizes) > 1 and sum(sizes) > _MOST_BYTES):
            del self._made[next(iter(self._made))], sizes[0]

    async def answer(
        self, version: Hashable, make: Callable[[], Output], if_none_match: str | None
    ) -> Response:
        """As `with_etag`. `make` must give that version's files, or a later one's."""
        if version not in self._made:
            async with self._making:
                if version not in self._made:
                    self._keep(version, await asyncio.to_thread(lambda: _log_download(make())))
        made = self._made[version]
        if made.headers["ETag"] in (if_none_match or ""):
            return Response(status_code=304, headers={"ETag": made.headers["ETag"]})
        return Response(made.body, headers=made.headers)
