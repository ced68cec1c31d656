"""`tunehub tune` with no server: however it ends, the trials stay and no process does."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from tests.faults import family
from tests.support.processes import TUNEHUB, until
from tests.trust.plants import Plants, new_layer

TRIALS = "SELECT id, candidate, seconds FROM trials ORDER BY id"


@pytest.fixture
def half_way(cluster, toolchain):
    """The command, with two trials stored and its builder held on the third."""
    plants = Plants(cluster, toolchain())
    plants.set("", "", "hold_build")
    arguments = ["tune", new_layer(), "--trials", "5", "--target", "llvm", "--json"]
    command = subprocess.Popen(
        [*TUNEHUB, *arguments, "--python", plants.python],
        env=cluster.env | {"TUNEHUB_BUILDERS": "1", "TUNEHUB_BUILD_TIMEOUT": "120"},
        cwd=cluster.folder,
        stdout=subprocess.PIPE,
        start_new_session=True,
        # A shell leaves Ctrl-C ignored in whatever it starts in the background.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with command:
        try:
            plants.held()
            until(lambda: len(cluster.query(TRIALS)) == 2)
            yield command, arguments, plants
        finally:
            command.kill()


def server_of(command):
    return next(p for p in psutil.Process(command.pid).children() if "serve" in p.cmdline())


def nothing_is_left(cluster, relatives):
    # Redis overwrites its environment with its title, so the cluster's mark does not find it.
    return not cluster.processes() and not any(map(family.is_alive, relatives))


def test_ctrl_c_keeps_the_trials_and_leaves_no_process(cluster, half_way):
    command, _, _ = half_way
    before, relatives = cluster.query(TRIALS), family.descendants(command.pid)

    os.killpg(command.pid, signal.SIGINT)  # as a terminal does

    assert json.loads(command.communicate(timeout=60)[0])["state"] == "cancelled"
    assert command.returncode == 1
    until(lambda: nothing_is_left(cluster, relatives), 30)
    assert cluster.query(TRIALS) == before


def test_after_kill_9_no_process_is_left_and_the_same_command_goes_on(cluster, half_way):
    command, arguments, _ = half_way
    before, relatives = cluster.query(TRIALS), family.descendants(command.pid)

    command.kill()

    # The builder is never released: nobody is left to wait for its trial.
    until(lambda: nothing_is_left(cluster, relatives), 60)
    done = cluster.run(*arguments)
    assert done.returncode == 0, done.stderr
    (workload,) = json.loads(done.stdout)["workloads"]
    assert (workload["trials"], workload["new_trials"]) == (5, 3)
    assert cluster.query(TRIALS)[:2] == before
    assert cluster.query("SELECT state FROM jobs") == [("cancelled",), ("succeeded",)]


def test_a_killed_private_server_is_started_again_and_the_job_goes_on(cluster, half_way):
    command, _, plants = half_way
    before, relatives = cluster.query(TRIALS), family.descendants(command.pid)

    server_of(command).kill()
    plants.release()

    job = json.loads(command.communicate(timeout=120)[0])
    assert (job["state"], job["workloads"][0]["trials"]) == ("succeeded", 5)
    assert cluster.query(TRIALS)[:2] == before
    until(lambda: nothing_is_left(cluster, relatives), 30)
