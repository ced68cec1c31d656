"""Other programs, for the tests of a busy machine."""

import contextlib
import os
import subprocess


@contextlib.contextmanager
def only_cores(count):
    """This thread, and what it starts, have no others."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def crowded():
    """Each of this thread's cores gets three programs that never rest."""
    spin = ["sh", "-c", "while kill -0 $PPID; do :; done"]
    with contextlib.ExitStack() as rivals:
        for core in [*os.sched_getaffinity(0)] * 3:
            rival = rivals.enter_context(subprocess.Popen(spin, start_new_session=True))
            rivals.callback(rival.kill)
            os.sched_setaffinity(rival.pid, {core})
        yield
