"""`apply`: builds with the shared log, from inside a script."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import files
from .errors import InputError, ServerUnavailable, TuneHubError
from .records import Source, shared_log
from .relay import dispatch
from .server import Server
from .threads import default_threads


@contextlib.contextmanager
def apply_from(
    source: Source,
    cache: Path,
    target: Any,
    device: str | None,
    threads: int | None,
    submit_to: Server | None,
    strict: bool,
) -> Iterator[list[dispatch.Workload]]:
    try:
        import tvm
        from tvm import autotvm
    except ImportError as error:
        raise InputError(
            f"apply needs a TVM that has AutoTVM, 0.19 or before ({error}). "
            "Start the build with `tunehub run`, or fetch the log with `tunehub log pull`."
        ) from None
    target = target if isinstance(target, tvm.target.Target) else tvm.target.Target(target)
    threads = threads or default_threads()
    log = shared_log(source, cache, str(target), device, threads)
    if strict and log.text is None:
        raise ServerUnavailable("The shared log cannot be fetched, and there is no cached log.")
    with dispatch.applied(autotvm, target, log.text or "") as seen:
        yield seen.fallbacks
    if submit_to and seen.fallbacks:
        warnings = "".join(dispatch.warning(target, workload) for workload in seen.fallbacks)
        submit_to.submit(warnings, log.device, threads)
    if strict and (complaint := seen.complaint()):
        raise TuneHubError(complaint)


def _cache() -> Path:
    users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return files.local_path(os.environ.get("TUNEHUB_CACHE_DIR") or users / "tunehub")


def apply(
    target: object,
    *,
    device: str | None = None,
    threads: int | None = None,
    submit: bool = False,
    strict: bool = False,
    server: str | None = None,
    token: str | None = None,
) -> contextlib.AbstractContextManager[list[dispatch.Workload]]:
    """Build with a device's shared log, and with TopHub for the operators that it lacks.

    Gives a list that fills with the workloads that fall back. At the end of the block, `submit`
    makes a job of them, and `strict` raises if there are any, or if nothing was built. While the
    server is away, the copy that was last fetched is used, and `strict` raises if there is none.
    `threads` chooses among CPU devices, and by default is the count that TVM would take here.
    """
    if not (address := server or os.environ.get("TUNEHUB_SERVER")):
        raise InputError("No server is named. Pass its address, or set TUNEHUB_SERVER.")
    token = token or os.environ.get("TUNEHUB_TOKEN") or files.secret_in_file("TUNEHUB_TOKEN_FILE")
    hub = Server(address, token and token.strip())
    return apply_from(hub, _cache(), target, device, threads, hub if submit else None, strict)
