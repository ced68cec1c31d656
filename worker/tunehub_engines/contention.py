"""Times work on cores that other programs may be using too, and keeps their share out of it.

Linux counts how long each thread has waited for a core. A timing in which none waited is valid.
If one thread did all the work, its wait is taken off. Anything else is timed again, and if the
cores stay busy, it is estimated from CPU time.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

# Waking a thread on an idle core counts as a wait too.
_HARMLESS_SHARE, _HARMLESS_SECONDS = 0.05, 5e-5
# In a shorter span, the time that Python takes to make the call would count for too much.
_SHORTEST_CORRECTED_SECONDS = 1e-3
# A disturbed timing is tried so often, and for so long, before it is estimated.
_FEWEST_ATTEMPTS, _ATTEMPTS_SECONDS = 2, 0.02
_MOST_READINGS = 3


class Timed(NamedTuple):
    seconds: float
    is_estimate: bool = False


class ThreadTimes(NamedTuple):
    running: float
    waiting: float
    """For a core, while it was ready to run."""


def thread_times(pid: int) -> dict[int, ThreadTimes]:
    """By the id of each of a process's threads. Empty where the system does not count them."""
    found = {}
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                running, waiting, _ = (thread / "schedstat").read_bytes().split()
                found[int(thread.name)] = ThreadTimes(int(running) / 1e9, int(waiting) / 1e9)
    return found


def _added(before: dict[int, ThreadTimes], after: dict[int, ThreadTimes]) -> dict[int, ThreadTimes]:
    """What each thread has added. One that has not run is left out."""
    added = {}
    for thread, now in after.items():
        then = before.get(thread, ThreadTimes(0, 0))
        if now != then:
            added[thread] = ThreadTimes(now.running - then.running, now.waiting - then.waiting)
    return added


def longest_wait_since(before: dict[int, ThreadTimes], pid: int) -> float:
    return max((times.waiting for times in _added(before, thread_times(pid)).values()), default=0)


def delay_since(before: dict[int, ThreadTimes], pid: int) -> float:
    """The wait of the thread that ran longest. One that spins for it may wait without end."""
    return max(_added(before, thread_times(pid)).values(), default=ThreadTimes(0, 0)).waiting


def is_harmless(lost: float, seconds: float) -> bool:
    """Whether a time of so many seconds is valid, although its threads lost some to waiting."""
    return lost <= max(_HARMLESS_SHARE * seconds, _HARMLESS_SECONDS)


def _read_own_times() -> tuple[float, dict[int, ThreadTimes], float]:
    """With the clock before and after. If it waits meanwhile, the counts may not fit either."""
    for _ in range(_MOST_READINGS):
        start, cpu = time.perf_counter(), time.thread_time()
        times = thread_times(os.getpid())
        cpu, end = time.thread_time() - cpu, time.perf_counter()
        if end - start - cpu < _HARMLESS_SECONDS:
            break
    return start, times, end


class Watch:
    """A `with` block, and what other programs cost this process's threads during it."""

    lost: float
    """The seconds that the thread which waited longest was kept from a core."""
    at_least: float
    """What the block would have taken if every wait had held it up. Exact for one thread."""
    is_one_thread: bool

    def __enter__(self) -> Watch:
        _, self._before, self._start = _read_own_times()
        self._cpu_start = time.thread_time()
        return self

    def __exit__(self, *_: object) -> None:
        cpu = time.thread_time() - self._cpu_start
        end, after, _end_of_reading = _read_own_times()
        seconds, threads = end - self._start, _added(self._before, after)
        waits = [times.waiting for times in threads.values()]
        self.lost = max(waits, default=0)
        self.is_one_thread = threads.keys() <= {threading.get_native_id()}
        self.at_least = max(seconds - sum(waits), cpu if self.is_one_thread else 0)
        # More threads than cores wait for each other, and that is their true speed.
        if len(threads) > (cores := len(os.sched_getaffinity(0))):
            used = sum(times.running for times in threads.values())
            self.lost = min(self.lost, max(seconds - used / cores, 0))


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """Within it, the calling thread's CPU time is about what a kernel takes on free cores.

    TVM has that thread do all serial work and the largest part of each parallel loop. It then
    spins until the others are done, which costs it nothing only if it can yield to them.
    """
    cores = {}
    one = {max(os.sched_getaffinity(0))}
    for thread in thread_times(os.getpid()):
        with contextlib.suppress(ProcessLookupError):
            cores[thread] = os.sched_getaffinity(thread)
            os.sched_setaffinity(thread, one)
    try:
        yield
    finally:
        for thread, own in cores.items():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, own)


def _estimate(timing: Callable[[], float]) -> float:
    cores = len(os.sched_getaffinity(0))
    with on_one_core():
        own, of_all = time.thread_time(), time.process_time()
        timing()
        return max(time.thread_time() - own, (time.process_time() - of_all) / cores)


def time_of_a_run(timing: Callable[[], float], timed: int = 1, untimed: int = 0) -> Timed:
    """`timing` gives the mean seconds of `timed` runs, and makes `untimed` more to warm up."""
    runs, end = timed + untimed, time.monotonic() + _ATTEMPTS_SECONDS
    bounds: list[tuple[float, float]] = []
    while len(bounds) < _FEWEST_ATTEMPTS or time.monotonic() < end:
        with Watch() as watch:
            mean = timing()
        if is_harmless(watch.lost, mean * timed):
            return Timed(mean)
        if watch.is_one_thread and watch.at_least >= _SHORTEST_CORRECTED_SECONDS:
            return Timed(min(mean, watch.at_least / runs))
        bounds.append((mean, watch.at_least / runs))
    # The estimate misses that threads share the memory bus, so the best attempt limits it.
    at_most, at_least = min(bounds)
    seconds = min(max(_estimate(timing) / runs, at_least), at_most)
    return Timed(seconds, is_estimate=not watch.is_one_thread)
