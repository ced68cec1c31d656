"""Reads a request's body, within the limits on its size and on the shape of its JSON."""

import contextlib
import itertools
import json

from fastapi import Request, Response

from tunehub_core import limits
from tunehub_server.http.problems import problem

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},:'))
_TOO_LARGE = (
    f"The body is larger than {limits.BODY_BYTES // 2**20} MiB. "
    "`tunehub tune` and `tunehub log push` take files of any size."
)


def _json_excess(body: bytes) -> str | None:
    """Which limit the JSON exceeds. Parsing it to find out could use up the stack or memory."""
    too_many = f"more than {limits.JSON_VALUES} values"
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    if unescaped.count(b'"') > 2 * limits.JSON_VALUES:
        return too_many
    structure = b"".join(unescaped.translate(None, _NOT_STRUCTURE).split(b'"')[::2])
    brackets = structure.translate(None, b",:")
    # Parsed, a value of two bytes takes nearly a hundred.
    if len(structure) - len(brackets) > limits.JSON_VALUES:
        return too_many
    if len(brackets) > 2 * limits.JSON_CONTAINERS:
        return f"more than {limits.JSON_CONTAINERS} arrays and objects"
    depths = itertools.accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    if max(depths, default=0) > limits.JSON_NESTING:
        return f"nesting deeper than {limits.JSON_NESTING}"
    return None


async def read_body(request: Request) -> bytes | Response:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limits.BODY_BYTES:
        return problem(413, _TOO_LARGE)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.BODY_BYTES:
            return problem(413, _TOO_LARGE)
    # A log is read line by line, whatever its type.
    if is_text(request) or request.scope["path"].endswith("/v1/logs"):
        return bytes(body)
    text = json_as_utf8(bytes(body))
    if text.lstrip().startswith((b"{", b"[")) and (excess := _json_excess(text)):
        return problem(413, f"The JSON has {excess}. Split the job into several.")
    return text


def json_as_utf8(body: bytes) -> bytes:
    """PowerShell writes a byte-order mark, and often UTF-16. What is neither is left to fail."""
    with contextlib.suppress(UnicodeError):
        return body.decode(json.detect_encoding(body)).encode()
    return body


def is_text(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("text/")
