"""What a request must pass before any route sees it: its token, its origin and its size."""

import contextlib
import itertools
import json
import re
import secrets
from dataclasses import dataclass

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tunehub_core import limits
from tunehub_server.http.problems import problem

WORKER_PREFIX = "/v1/work"
STATIC_PREFIX = "/dashboard"

_OPEN_PATHS = {"/healthz"}
# Routes that stream a large body to disk, under a limit of their own.
_UPLOADS = {"/v1/models", f"{WORKER_PREFIX}/rewritten-models"}
_READING = {"GET", "HEAD"}
_LOCAL_HOST = re.compile(r"(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?")
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_TOO_LARGE = (
    f"The body is larger than {limits.BODY_BYTES // 2**20} MiB. "
    "`tunehub tune` and `tunehub log push` take files of any size."
)


@dataclass(frozen=True)
class Access:
    token: str | None = None
    worker_token: str | None = None
    open_reading: bool = False


def _holds(request: Request, token: str | None) -> bool:
    if token is None:
        return True
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(
        given.strip().encode(), token.encode()
    )


def _is_local(host: str) -> bool:
    """Any other name may be one that a web page has pointed at this machine's loopback."""
    return _LOCAL_HOST.fullmatch(host.lower()) is not None


def _refusal(request: Request, path: str, access: Access) -> Response | None:
    scope, challenge = request.scope, {"WWW-Authenticate": "Bearer"}
    parts = itertools.chain([scope["raw_path"], scope["query_string"]], *scope["headers"])
    if sum(map(len, parts)) > limits.HEADER_BYTES:
        limit = limits.HEADER_BYTES // 2**10
        return problem(400, f"The headers are larger than {limit} KiB. Send fewer.")
    # With no token, any web page that the user opens could otherwise post to localhost.
    from_elsewhere = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if from_elsewhere and request.method not in _READING:
        return problem(403, "A page from another site may not change anything here.")
    if access.token is None and not _is_local(request.headers.get("host", "localhost")):
        return problem(
            403, "With no token the server answers only as localhost. Set TUNEHUB_TOKEN on it."
        )
    if path.startswith(f"{WORKER_PREFIX}/"):
        if _holds(request, access.worker_token):
            return None
        return problem(
            401, "This needs the workers' token. Set TUNEHUB_WORKER_TOKEN to it.", challenge
        )
    # A browser cannot send a token until the page that asks for it has loaded.
    is_static = path in ("/", "/docs") or path.startswith(f"{STATIC_PREFIX}/")
    is_open = path in _OPEN_PATHS or (
        request.method in _READING and (is_static or access.open_reading)
    )
    if is_open or _holds(request, access.token):
        return None
    return problem(
        401,
        "This needs the server's token. Set TUNEHUB_TOKEN, or send `Authorization: Bearer TOKEN`.",
        challenge,
    )


def _json_excess(body: bytes) -> str | None:
    """Which limit the JSON exceeds. Parsing it to find out could use up the stack or memory."""
    structure = _ESCAPE.sub(b"", body).translate(None, _NOT_STRUCTURE)
    if len(structure) > 20 * limits.JSON_CONTAINERS:
        return f"more than {limits.JSON_CONTAINERS} arrays and objects"
    brackets = b"".join(structure.split(b'"')[::2])
    if len(brackets) > 2 * limits.JSON_CONTAINERS:
        return f"more than {limits.JSON_CONTAINERS} arrays and objects"
    depths = itertools.accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    if max(depths, default=0) > limits.JSON_NESTING:
        return f"nesting deeper than {limits.JSON_NESTING}"
    return None


async def _read_body(request: Request) -> bytes | Response:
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


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if refusal := _refusal(request, path, self._access):
            return await refusal(scope, receive, send)
        if path in _UPLOADS:
            return await self._app(scope, receive, send)
        try:
            body = await _read_body(request)
        except ClientDisconnect:
            return None
        if isinstance(body, Response):
            return await body(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)
