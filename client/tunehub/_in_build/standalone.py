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
from .threads import default_threads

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


def _shared_log(server: Server, target: str, device: str | None, threads: int, strict: bool) -> str:
    asked = repr((server.address, target, device or threads))
    path = _cache() / "logs" / f"{hashlib.sha256(asked.encode()).hexdigest()[:32]}.log"
    try:
        log = server.shared_log(target, device, threads)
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
    threads: int | None = None,
    submit: bool = False,
    strict: bool = False,
    server: str | None = None,
    token: str | None = None,
) -> Iterator[list[dispatch.Workload]]:
    """Build with a device's shared log, and with TopHub for the operators that it lacks.

    Gives a list that fills with the workloads that fall back. At the end of the block, `submit`
    makes a job of them, and `strict` raises if there are any, or if nothing was built. While the
    server is away, the copy that was last fetched is used, and `strict` raises if there is none.
    `threads` chooses among CPU devices, and by default is the count that TVM would take here.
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
    threads = threads or default_threads()
    log = _shared_log(hub, str(target), device, threads, strict)
    # The server marks each such record, so a cached log tells of them too.
    if unchecked := log.count('"unchecked": true'):
        logger.warning(
            "%d of the log's records are imported and unchecked, as no worker could build them.",
            unchecked,
        )
    with dispatch.applied(autotvm, target, log) as seen:
        yield seen.fallbacks
    if submit and seen.fallbacks:
        hub.submit(target, device, threads, seen.fallbacks)
    if strict and (complaint := seen.complaint()):
        raise TuneHubError(complaint)
