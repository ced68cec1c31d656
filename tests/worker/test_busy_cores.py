"""A worker whose cores other programs keep busy. Nothing here depends on the cores' speed."""

import contextlib
import sys

import pytest

from tests.support.load import crowded, only_cores
from tunehub_worker.processes.children import TimedOut, spawn
from tunehub_worker.processes.watchdog import Watchdog
from tunehub_worker.settings import WorkerSettings
from tunehub_worker.startup import Runners

# It runs for longer than Linux leaves a core to one of several programs.
LAYER = "conv2d:1x256x28x28,256x256x3x3"


@pytest.mark.parametrize("threads", [1, 2])
def test_a_kernel_keeps_its_time_in_a_trial_and_in_a_race(toolchain, tmp_path, threads):
    toolchain()
    settings = WorkerSettings(kind="cpu", engine="autotvm", threads=threads)
    with only_cores(threads), contextlib.closing(Runners(settings, Watchdog())) as runners:
        runner = runners.of("autotvm")
        target = runner.build_target(runner.device.target)
        program = runner.engine.build_fallback(LAYER, target, tmp_path)
        before = runner.measure(program, None, 60)
        with crowded():
            times = [runner.measure(program, None, 60)]
            # A race times as a trial does. On two crowded cores it would hold up the other tests.
            times += runner.race([program], [before]) if threads == 1 else []

        # By the wall clock it takes four times as long. A core's second hardware thread can
        # double even its CPU time.
        assert all(before / 2.3 < seconds < before * 2.3 for seconds in times), (before, times)
        assert runner.has_estimated() == (threads > 1)


def test_only_work_uses_up_a_time_limit():
    def work(seconds):
        script = f"""
import os, time
while time.process_time() < {seconds}: pass
os.write(0, b'{{"result": "done"}}\\n')"""
        child = spawn([sys.executable, "-S", "-c", script], {}, Watchdog())
        child.expect(0.3)
        try:
            return child.receive()
        finally:
            child.kill()

    with only_cores(1), crowded():
        assert work(0.12) == "done"
        with pytest.raises(TimedOut):
            work(60)
