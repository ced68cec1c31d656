"""`apply`: builds with the shared log, from inside a script."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import files
from .errors import InputError, ServerUnavailable, TuneHubError
from .records import SharedLog, Source, shared_log
from .relax_builds import targets
from .relax_builds.block import Block
from .relax_builds.host import ENGINE_OF_KIND, Supplies
from .relax_builds.joining import join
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
) -> Iterator[list[Any]]:
    try:
        import tvm
    except ImportError as error:
        raise InputError(
            f"apply needs TVM in this Python ({error}). Install apache-tvm, "
            "or fetch the log with `tunehub log pull`."
        ) from None
    target = target if isinstance(target, tvm.target.Target) else tvm.target.Target(target)
    threads = threads or default_threads()

    def fetch(engine: str, spelt: str) -> SharedLog:
        log = shared_log(source, cache, engine, spelt, device, threads)
        if strict and log.text is None:
            raise ServerUnavailable("The shared log cannot be fetched, and there is no cached log.")
        return log

    seen: dispatch.Seen | Block
    request: dict[str, object]
    if importlib.util.find_spec("tvm.autotvm"):
        from tvm import autotvm

        log = fetch("autotvm", str(target))
        with dispatch.applied(autotvm, target, log.text or "") as seen:
            yield seen.fallbacks
        request = {"build_output": "".join(dispatch.warning(target, w) for w in seen.fallbacks)}
    else:
        engine, spelt = ENGINE_OF_KIND.get(target.kind.name), targets.spell(target)
        log = fetch(engine, spelt) if engine else SharedLog(None, "", Path())
        seen = Block(target.kind.name, Supplies(log.text or "", threads, str(cache)))
        with join(tvm.relax, seen):
            yield seen.fallbacks
        request = {"workloads": seen.fallbacks, "engine": engine, "target": spelt}
    if submit_to and seen.fallbacks:
        submit_to.submit(**request, device=log.device, threads=threads)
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
) -> contextlib.AbstractContextManager[list[Any]]:
    """Build with a device's shared log: with Relay if this TVM has it, and otherwise with Relax.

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
