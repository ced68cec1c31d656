"""`tunehub.apply`."""

from contextlib import AbstractContextManager
from typing import Any

from tunehub._builds.source import LogSource
from tunehub_apply.applying import apply_from
from tunehub_apply.server import Server
from tunehub_core.errors import InputError
from tunehub_core.runtime.settings import Settings
from tunehub_core.targets import parse_target


def apply(
    target: object,
    *,
    device: str | None = None,
    threads: int | None = None,
    submit: bool = False,
    strict: bool = False,
    server: str | None = None,
    token: str | None = None,
) -> AbstractContextManager[list[Any]]:
    """As `tunehub_apply.apply`, but with no server it reads the local store."""
    if isinstance(target, str):
        parse_target(target)  # TVM aborts on some targets, and is terse about others.
    settings = Settings.load(server=server, token=token)
    if submit and not settings.server:
        raise InputError("submit=True needs a server. Pass its address, or set TUNEHUB_SERVER.")
    hub = Server(settings.server, settings.secret("token")) if submit and settings.server else None
    return apply_from(LogSource(settings), settings.cache_dir, target, device, threads, hub, strict)
