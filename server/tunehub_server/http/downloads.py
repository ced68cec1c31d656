"""Answers that are files."""

import hashlib
import io
import zipfile

from fastapi import Response

from tunehub_server.exports.by_engine import Output

ZIP = "application/zip"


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
