"""`tunehub_apply.apply`, which is `tunehub.apply` for an environment without TuneHub."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from . import copies, dispatch
from .errors import TuneHubError
from .server import Away, Server

logger = logging.getLogger("tunehub")


def _token() -> str | None:
    token, path = os.environ.get("TUNEHUB_TOKEN"), os.environ.get("TUNEHUB_TOKEN_FILE")
    if token or not path:
        return token and token.strip()
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise TuneHubError(
            f"Cannot read {path}, which TUNEHUB_TOKEN_FILE names: {error.strerror}."
        ) from None


def _cache() -> Path:
    users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("TUNEHUB_CACHE_DIR") or users / "tunehub").expanduser()


def _shared_log(server: Server, target: str, device: str | None, strict: bool) -> str:
    name = hashlib.sha256(repr((server.address, target, device)).encode()).hexdigest()[:32]
    path = _cache() / "logs" / f"{name}.log"
    try:
        log = server.shared_log(target, device)
    except Away as error:
        copy = copies.kept(path, str(error))
        if copy is None and strict:
            raise TuneHubError(f"{error} There is no cached log either.") from None
        return copy or ""
    if not log:
        logger.warning("TuneHub has no records for '%s' yet.", target)
    copies.keep(path, log)
    return log


@contextlib.contextmanager
def apply(
    target: object,
    *,
    device: str | None = None,
    submit: bool = False,
    strict: bool = False,
    server: str | None = None,
    token: str | None = None,
) -> Iterator[list[dispatch.Workload]]:
    """Build with a device's shared log, and with TopHub for the operators that it lacks.

    Gives a list that fills with the workloads that fall back. At the end of the block, `submit`
    makes a job of them, and `strict` raises if there are any. While the server is away, the copy
    that was last fetched is used, and `strict` raises if there is none.
    """
    address = server or os.environ.get("TUNEHUB_SERVER")
    if not address:
        raise TuneHubError("No server is named. Pass its address, or set TUNEHUB_SERVER.")
    try:
        import tvm
        from tvm import autotvm
    except ImportError as error:
        raise TuneHubError(f"This needs a TVM with AutoTVM, 0.19 or before ({error}).") from None
    hub = Server(address, token or _token())
    target = target if isinstance(target, tvm.target.Target) else tvm.target.Target(target)
    log = _shared_log(hub, str(target), device, strict)
    with dispatch.applied(autotvm, target, log) as fallbacks:
        yield fallbacks
    if submit and fallbacks:
        hub.submit(target, device, fallbacks)
    if strict and fallbacks:
        raise TuneHubError(dispatch.complaint(fallbacks))
