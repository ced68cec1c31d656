"""What is wrong with a worker's machine is never held against a config, a record or a task."""

import contextlib
import subprocess
import sys
import time

import pytest

from tests.faults import disks, family
from tests.faults.relay import Relay
from tests.support.processes import TUNEHUB, Cluster, until
from tests.trust.plants import Plants, new_layer, stored_trials
from tunehub_server.scheduling.fleet import Fleet

LIMIT_SECONDS = 6
# A verification's time limit is minutes, and has no setting.
IMPATIENT = f"""
import runpy, sys, tunehub_worker.rounds.context as context
context.PATIENT_SECONDS = {LIMIT_SECONDS}
del sys.argv[1:4]
runpy.run_module("tunehub", run_name="__main__")
"""


@pytest.fixture(scope="module")
def shared_hub(tmp_path_factory, toolchain):
    """A server, and a worker whose TMPDIR is a small disk."""
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("machine"))) as hub:
        hub.start_server()
        hub.plants, hub.relay, folder = Plants(hub, toolchain()), Relay(hub.url), hub.folder / "tmp"
        hub.worker = hub.plants.start_worker(
            *("--server", hub.relay.url),
            prefix=[*disks.mounted(folder), sys.executable, "-c", IMPATIENT],
            TMPDIR=folder,
            TUNEHUB_BUILD_TIMEOUT=LIMIT_SECONDS,
        )
        hub.tmp = disks.as_seen_by(hub.worker.pid, folder)
        yield hub
    hub.relay.close()


@pytest.fixture
def hub(shared_hub):
    shared_hub.plants.set()
    return shared_hub


@pytest.fixture(scope="module")
def tuned(shared_hub):
    shared_hub.plants.set()
    return shared_hub.tune(layer := new_layer(), trials=1), layer


def outcomes(hub, job):
    """Those of its trials, once it has succeeded."""
    assert hub.client.wait(job.id, timeout=120).state == "succeeded"
    return [trial["outcome"] for trial in stored_trials(hub, job)]


def status(hub):
    (worker,) = hub.client.workers()
    return worker


def await_sickness(hub, job):
    until(lambda: "which is sick" in (hub.client.job(job.id).waiting_for or ""))
    assert status(hub).state == "sick"


def verify_again(hub, layer):
    """As a better trial would, this has the next job verify what is published."""
    hub.change("UPDATE tasks SET confirmed_trial = NULL")
    return hub.client.submit([layer], trials=1)


def test_a_worker_with_a_full_disk_hands_its_round_back_says_why_and_recovers(hub):
    hub.plants.set("", "hold_build")
    job = hub.client.submit([new_layer()], trials=3)
    hub.plants.held()
    until(lambda: stored_trials(hub, job))

    with disks.filled(hub.tmp):
        hub.plants.release()
        await_sickness(hub, job)
        assert f"temporary files in {hub.folder / 'tmp'}" in status(hub).last_error
        assert "Make room there, or set TMPDIR" in hub.client.job(job.id).waiting_for
        until(lambda: not hub.query("SELECT 1 FROM rounds WHERE worker IS NOT NULL"))
        assert hub.query("SELECT MAX(failures) FROM tasks") == [(0,)]
        assert len(stored_trials(hub, job)) == 1

    assert outcomes(hub, job) == ["ok"] * 3
    until(lambda: status(hub).state == "idle")
    assert list(hub.tmp.glob("*/*")) == []


def test_a_disk_with_room_for_small_kernels_only_fails_the_round_and_no_config(hub):
    with disks.filled(hub.tmp, leaving=2 * 2**20):
        job = hub.client.submit(["dense:1x1024,768x1024"], trials=1)
        until(lambda: hub.query("SELECT 1 FROM tasks WHERE failures > 0"))
        assert "Make room there" in status(hub).last_error
        assert stored_trials(hub, job) == []

    hub.client.cancel(job.id)


def test_a_full_disk_in_verification_withdraws_no_record(hub, tuned):
    records = hub.query("SELECT * FROM records")
    hub.plants.set("fused:hold_build")
    again = verify_again(hub, tuned[1])
    hub.plants.held()

    with disks.filled(hub.tmp):
        hub.plants.release()
        await_sickness(hub, again)
        assert hub.query("SELECT * FROM records") == records != []

    assert outcomes(hub, again) == ["ok"]


def test_a_timeout_in_verification_withdraws_no_record(hub, tuned):
    hub.plants.set("fused:hold_build")  # the next build of it goes through

    again = verify_again(hub, tuned[1])

    assert outcomes(hub, again) == ["ok"]
    assert "A published record could not be verified" in hub.log("worker")


def test_a_suspend_is_no_timeout(hub):
    hub.plants.set("", "hold_build")
    job = hub.client.submit([new_layer()], trials=2)
    hub.plants.held()

    with family.suspended([hub.worker.pid]):
        time.sleep(LIMIT_SECONDS + 1)
    time.sleep(0.3)  # the worker looks at the time before the build ends
    hub.plants.release()

    assert outcomes(hub, job) == ["ok"] * 2


def test_a_server_that_was_suspended_takes_no_round_away(monkeypatch):
    fleet, now = Fleet(lease_seconds=12), time.monotonic()

    def lost_at(seconds):
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: now + seconds)
            return fleet.lost_rounds(["round"])

    assert [lost_at(seconds) for seconds in (0, 60, 65, 70)] == [[], [], [], ["round"]]


def test_a_time_that_spans_a_suspend_is_taken_again(hub):
    hub.plants.set("", "trial:suspend_run")

    job = hub.tune(new_layer(), trials=2)

    assert outcomes(hub, job) == ["ok"] * 2
    assert (hub.folder / "plants" / "held").exists()
    assert hub.query("SELECT 1 FROM trials WHERE seconds >= 1") == []


@pytest.mark.parametrize(("code", "cause"), [(413, "Raise its limit"), (422, "plan.templates")])
def test_a_refused_result_fails_its_workload_and_not_the_worker(hub, code, cause):
    hub.relay.refuse_result = code

    job = hub.tune(new_layer(), trials=1)

    assert job.state == "failed"
    assert f"refused the worker's result with status {code}" in job.workloads[0].reason
    assert cause in job.workloads[0].reason
    assert hub.worker.poll() is None


@pytest.mark.slow
def test_a_private_tune_on_a_full_disk_ends_with_the_cause(cluster, toolchain):
    plants, folder = Plants(cluster, toolchain()), cluster.folder / "tmp"
    plants.set("hold_build")
    arguments = ["tune", new_layer(), "--trials", "2", "--python", plants.python]
    with subprocess.Popen(
        [*disks.mounted(folder), *TUNEHUB, *arguments, "--target", "llvm"],
        env=cluster.env | {"TMPDIR": str(folder)},
        cwd=cluster.folder,
        stderr=subprocess.PIPE,
        text=True,
    ) as command:
        try:
            with disks.filled(disks.as_seen_by(plants.held().pid, folder)):
                plants.release()
                printed = " ".join(command.communicate(timeout=120)[1].split())
        finally:
            command.kill()

    assert command.returncode == 1
    assert "Error: Cannot keep temporary files in" in printed
    assert cluster.query("SELECT * FROM trials") == []


@pytest.mark.parametrize(
    ("variable", "options", "words"),
    [
        ("TMPDIR", "noexec", "as it is mounted noexec. Set TMPDIR to a folder that is not"),
        ("HOME", "ro", "Read-only file system. Set TUNEHUB_CACHE_DIR"),
    ],
)
def test_an_unfit_folder_is_named_with_its_remedy(cluster, variable, options, words):
    folder = cluster.folder / "unfit"
    env = {k: v for k, v in cluster.env.items() if k not in ("TUNEHUB_CACHE_DIR", "XDG_CACHE_HOME")}

    done = subprocess.run(
        [*disks.mounted(folder, options), *TUNEHUB, "doctor", "--target", "llvm"],
        env=env | {variable: str(folder)},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 1
    assert words in " ".join((done.stdout + done.stderr).split())


def test_a_read_only_home_needs_only_a_cache_elsewhere(cluster, toolchain):
    home, cache = cluster.folder / "home", toolchain("opencl").folder.parents[1]
    env = {k: v for k, v in cluster.env.items() if k not in ("XDG_CACHE_HOME", "POCL_CACHE_DIR")}

    done = subprocess.run(
        [*disks.mounted(home, "ro"), *TUNEHUB, "doctor", "--target", "opencl"],
        env=env | {"HOME": str(home), "TUNEHUB_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
