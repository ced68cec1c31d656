"""Takes the place of `relax.build`, through which every Relax build passes."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from ..patching import replace
from .host import Host, Outcome

KNOWN_RELEASE = "0.27"


def join(relax: Any, host: Host) -> contextlib.ExitStack:
    """Makes it a host of the builds, until the stack that this gives is closed."""
    undo = contextlib.ExitStack()
    if not hasattr(relax, "vm_build"):  # Its builds go another way, and the host sees none.
        return undo
    # `apply` under `tunehub run` is a second copy of this package, and must not optimize again.
    if not hasattr(relax.build, "tunehub_hosts"):
        _replace_build(relax, undo)
    hosts = relax.build.tunehub_hosts
    hosts.append(host)
    undo.callback(hosts.remove, host)
    return undo


def _replace_build(relax: Any, undo: contextlib.ExitStack) -> None:
    import tvm

    plain, version = relax.build, str(tvm.__version__)
    hosts: list[Host] = []

    def build_plainly(*arguments: Any, **options: Any) -> Any:
        executable = plain(*arguments, **options)
        why = f"TuneHub joins the Relax builds of TVM {KNOWN_RELEASE}, and this is {version}."
        for host in hosts:
            host.tell(Outcome.left_plain(f"{why} Install apache-tvm=={KNOWN_RELEASE}.*."))
        return executable

    def build_tuned(*arguments: Any, **options: Any) -> Any:
        return building.build(plain, hosts, *arguments, **options)

    chosen = build_plainly
    if version.startswith(f"{KNOWN_RELEASE}."):
        # A build from source can have this number and other insides.
        with contextlib.suppress(ImportError, AttributeError):
            from . import building

            building.watch_passes(undo)
            chosen = build_tuned
    build: Any = functools.wraps(plain)(chosen)
    build.tunehub_hosts = hosts
    replace(relax, "build", build, undo)
    replace(relax.vm_build, "build", build, undo)
