"""Tells a cluster's processes apart, and finds those that have outlived their owner."""

import contextlib
from collections.abc import Iterable, Iterator

import psutil


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def descendants(pid: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return [child for child in psutil.Process(pid).children(recursive=True) if is_alive(child)]
    return []


def _listens(process: psutil.Process) -> bool:
    return any(c.status == psutil.CONN_LISTEN for c in process.net_connections())


def roles(owner: int) -> Iterator[tuple[str, psutil.Process]]:
    """The descendants of a server or a worker. A builder is any fork that serves no RPC."""
    for process in descendants(owner):
        with contextlib.suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if process.name() in ("redis-server", "valkey-server"):
                yield "redis", process
            elif "tunehub_worker.search" in command:
                yield "search", process
            elif "tunehub_engines" in command and process.ppid() == owner:
                yield "fork server", process
            elif "tunehub_engines" in command:
                yield "rpc server" if _listens(process) else "builder", process


def find(owner: int, role: str) -> psutil.Process | None:
    return next((process for name, process in roles(owner) if name == role), None)


@contextlib.contextmanager
def suspended(owners: Iterable[int]) -> Iterator[None]:
    """Stop the processes and all their descendants, as a machine's suspend does."""
    stopped, waiting = [], [psutil.Process(pid) for pid in owners]
    try:
        while waiting:
            with contextlib.suppress(psutil.NoSuchProcess):
                # A builder that its worker has paused stays so.
                if (process := waiting.pop()).status() != psutil.STATUS_STOPPED:
                    process.suspend()
                    stopped.append(process)
                waiting += process.children()
        yield
    finally:
        for process in reversed(stopped):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()


def orphans(processes: Iterable[psutil.Process], owners: Iterable[int]) -> list[psutil.Process]:
    """Those of the processes that are no owner, and descend from none."""
    found, pids = [], set(owners)
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if pids.isdisjoint(p.pid for p in [process, *process.parents()]) and is_alive(process):
                found.append(process)
    return found
