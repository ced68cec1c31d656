"""`tunehub.apply`. It runs in the user's build script, and so may import TVM."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tunehub._errors import ServerUnavailable
from tunehub._in_build import dispatch
from tunehub._in_build.server import Server
from tunehub._in_build.threads import default_threads
from tunehub._settings import Settings
from tunehub._shared_log import shared_log
from tunehub_core.errors import InputError, TuneHubError
from tunehub_core.targets import parse_target


def _import_tvm() -> tuple[Any, Any]:
    try:
        import tvm
        from tvm import autotvm
    except ImportError as error:
        raise InputError(
            f"tunehub.apply needs a TVM that has AutoTVM, 0.19 or before ({error}). "
            "Start the build with `tunehub run`, or fetch the log with `tunehub log pull`."
        ) from None
    return tvm, autotvm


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
) -> Iterator[list[tuple[Any, ...]]]:
    """As `tunehub_apply.apply`: build with a device's shared log, and give what falls back.

    `target` is a string or a `tvm.target.Target`. `threads` chooses among CPU devices, and by
    default is the count that TVM would take here. With no server, the local store is read.
    `submit` makes a job of what fell back. `strict` raises if anything did, if nothing was built,
    or if there is neither a server nor a cached log.
    """
    tvm, autotvm = _import_tvm()
    if isinstance(target, str):
        parse_target(target)  # TVM aborts on some targets, and is terse about others.
    tvm_target = target if isinstance(target, tvm.target.Target) else tvm.target.Target(target)
    settings = Settings.load(server=server, token=token)
    if submit and not settings.server:
        raise InputError("submit=True needs a server. Pass its address, or set TUNEHUB_SERVER.")
    threads = threads or default_threads()
    log = shared_log(settings, parse_target(str(tvm_target)), device, threads)
    if strict and log.text is None:
        raise ServerUnavailable("The shared log cannot be fetched, and there is no cached log.")
    with dispatch.applied(autotvm, tvm_target, log.text or "") as seen:
        yield seen.fallbacks
    if submit and seen.fallbacks and settings.server:
        hub = Server(settings.server, settings.secret("token"))
        hub.submit(tvm_target, log.device, threads, seen.fallbacks)
    if strict and (complaint := seen.complaint()):
        raise TuneHubError(complaint)
