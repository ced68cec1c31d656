"""The wait for a GPU that another program uses. tests/gpus has it with the stand-in's driver."""

import socket
import tempfile

import pytest

from tunehub_engines import busy_gpu
from tunehub_worker.processes import watchdog
from tunehub_worker.processes.children import Child, TimedOut


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.delenv(busy_gpu.WAIT_VARIABLE, raising=False)


def test_a_time_is_taken_again_if_another_program_began_during_it():
    in_use, times = iter([False, True, False, False]), iter([4, 1])

    assert busy_gpu.when_free(in_use.__next__, times.__next__) == 1
    assert not busy_gpu.waiting_file().exists()


def test_a_worker_can_be_told_not_to_wait(monkeypatch):
    monkeypatch.setenv(busy_gpu.WAIT_VARIABLE, "0")

    assert busy_gpu.when_free(lambda: True, lambda: 4) == 4


def test_a_wait_stops_the_time_limit_is_shown_and_ends_by_giving_up_the_round(monkeypatch):
    monkeypatch.setattr(watchdog, "_SHOWN_WAIT_SECONDS", 0)
    monkeypatch.setattr(watchdog, "_LONGEST_WAIT_SECONDS", 0.3)
    dog, (ours, theirs) = watchdog.Watchdog(), socket.socketpair()
    child = Child(ours, dog)
    busy_gpu.waiting_file().touch()
    child.expect(0.05)

    with theirs:
        with pytest.raises(watchdog.GpuBusy):
            child.receive()
        assert dog.waiting_for == busy_gpu.CAUSE
        busy_gpu.waiting_file().unlink()
        with pytest.raises(TimedOut):
            child.receive()
    assert dog.waiting_for is None
