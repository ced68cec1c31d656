"""Real workers with TVM, and a fault that strikes at a chosen point in the middle of a job."""

import contextlib
import signal

import psutil
import pytest

from tests.faults import family
from tests.faults.relay import Relay, identity
from tests.support.processes import Cluster, until
from tests.trust.plants import Plants, new_layer, stored_trials

TRIALS = 8


class Rig:
    """A server and a worker, which talk through a relay."""

    def __init__(self, cluster, toolchain):
        cluster.start_server()
        self.cluster, self.relay = cluster, Relay(cluster.url)
        self.plants, self.worker = Plants(cluster, toolchain), None

    def start_worker(self, **variables):
        self.worker = self.plants.start_worker(
            "--server", self.relay.url, TUNEHUB_BUILD_TIMEOUT=120, **variables
        )
        return self.worker

    def stop_worker(self):
        self.worker.send_signal(signal.SIGINT)
        self.worker.wait(60)

    def submit(self, *plants, trials=TRIALS):
        self.plants.set(*plants)
        return self.cluster.client.submit([new_layer()], trials=trials)

    def half_way(self, trials=TRIALS):
        """A job with two trials stored, and the builder that is held on its third."""
        job = self.submit("", "", "hold_build", trials=trials)
        builder = self.plants.held()
        until(lambda: len(stored_trials(self.cluster, job)) == 2)
        return job, builder

    def check_books(self):
        """Every acknowledged trial is stored once, and no process has lost its owner."""
        acknowledged = set(self.relay.acknowledged)
        rows = self.cluster.query("SELECT task_id, candidate FROM trials")
        stored = [identity(*row) for row in rows]
        assert len(stored) == len(set(stored))
        assert acknowledged and acknowledged <= set(stored)
        owners = [p.pid for p in [self.cluster.server, *self.cluster.workers] if p.poll() is None]
        until(lambda: not family.orphans(self.cluster.processes(), owners), 30)

    def check_end(self, job):
        """The job ends as it would have without the fault. Gives its workload."""
        job = self.cluster.client.wait(job.id, timeout=120)
        assert job.state == "succeeded", job
        assert job.workloads[0].trials == len(stored_trials(self.cluster, job)) == TRIALS
        assert "reference" in job.workloads[0].checks
        self.check_books()
        return job.workloads[0]


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory, toolchain):
    cluster = Cluster(tmp_path_factory.mktemp("kills"), TUNEHUB_LEASE_SECONDS=3)
    with contextlib.closing(cluster):
        rig = Rig(cluster, toolchain())
        yield rig
    rig.relay.close()


@pytest.fixture
def rig(shared_rig):
    if shared_rig.worker is None or shared_rig.worker.poll() is not None:
        shared_rig.plants.set()
        shared_rig.start_worker()
    yield shared_rig
    shared_rig.relay.cut, shared_rig.relay.cut_at = False, None
    shared_rig.plants.release()
    for job in shared_rig.cluster.client.jobs():
        if not job.finished:
            shared_rig.cluster.client.cancel(job.id)


def kill_and_see_its_family_go(process):
    relatives = family.descendants(process.pid)
    assert relatives
    process.kill()
    until(lambda: not any(map(family.is_alive, relatives)), 30)


def test_a_killed_builder(rig):
    job, builder = rig.half_way()

    builder.kill()

    assert rig.check_end(job).failures == {}


def test_a_killed_rpc_server(rig):
    job = rig.submit("hold_run")
    rig.plants.held()

    kill_and_see_its_family_go(family.find(rig.worker.pid, "rpc server"))
    rig.plants.release()

    assert rig.check_end(job).failures == {}


def test_a_killed_fork_server(rig):
    job, _ = rig.half_way()

    kill_and_see_its_family_go(family.find(rig.worker.pid, "fork server"))

    assert rig.check_end(job).failures == {}


def test_a_killed_search(rig):
    job, _ = rig.half_way()

    family.find(rig.worker.pid, "search").kill()
    rig.plants.release()

    workload = rig.check_end(job)
    assert workload.failures == {}
    assert "cost model" not in (workload.reason or "")


def test_a_killed_server(rig):
    job, _ = rig.half_way()

    kill_and_see_its_family_go(rig.cluster.server)
    rig.cluster.server.wait()
    rig.plants.release()
    rig.cluster.start_server()

    assert rig.check_end(job).failures == {}


def test_a_server_killed_while_the_worker_waits_on_its_redis(rig):
    until(lambda: "idle" in [worker.state for worker in rig.cluster.client.workers()])

    kill_and_see_its_family_go(rig.cluster.server)
    rig.cluster.server.wait()
    rig.cluster.start_server()

    assert rig.check_end(rig.submit()).failures == {}


def test_a_redis_that_comes_back_empty(rig):
    worker = psutil.Process(rig.worker.pid)
    worker.suspend()  # so that Redis is lost before the round is claimed
    try:
        job = rig.submit()
        assert rig.cluster.query("SELECT worker FROM rounds") == [(None,)]
        redis = family.find(rig.cluster.server.pid, "redis")
        redis.kill()
        until(lambda: family.find(rig.cluster.server.pid, "redis") not in (None, redis))
    finally:
        worker.resume()

    assert rig.check_end(job).failures == {}


def test_a_worker_that_is_cut_off_delivers_its_trials_later(rig):
    job, _ = rig.half_way()
    held = rig.plants.configs()[2]

    rig.relay.cut_at = "/trials"
    rig.plants.release()
    until(lambda: rig.relay.cut)
    until(lambda: not rig.cluster.query("SELECT 1 FROM rounds WHERE worker IS NOT NULL"))
    assert len(stored_trials(rig.cluster, job)) == 2
    rig.relay.cut = False

    assert rig.check_end(job).failures == {}
    assert stored_trials(rig.cluster, job)[2]["config"] == held


def test_cancel_stops_measuring_and_keeps_the_trials(rig):
    job, builder = rig.half_way(trials=1000)

    assert rig.cluster.client.cancel(job.id).state == "cancelled"

    # The builder is never released, so only the cancellation can end it before its time limit.
    until(lambda: not family.is_alive(builder), 60)
    rig.check_end(rig.submit())
    assert len(stored_trials(rig.cluster, job)) == 2


def test_a_hung_worker_loses_its_round(rig):
    job, _ = rig.half_way()
    hung = rig.worker
    hung.send_signal(signal.SIGSTOP)
    try:
        rig.plants.release()
        rig.start_worker()
        assert rig.check_end(job).failures == {}
    finally:
        hung.send_signal(signal.SIGCONT)

    # It wakes with a config in hand that may have been measured since.
    hung.terminate()
    assert hung.wait(60) == 0
    rig.check_books()


def test_a_killed_worker(rig):
    job, _ = rig.half_way()

    kill_and_see_its_family_go(rig.worker)
    rig.worker.wait()
    rig.start_worker()

    assert rig.check_end(job).failures == {}


def test_sigterm_finishes_the_trial_in_hand_and_hands_the_round_back(rig):
    job, _ = rig.half_way()
    held, losses = rig.plants.configs()[2], rig.cluster.log("server").count("is lost")

    rig.worker.terminate()
    rig.plants.release()

    assert rig.worker.wait(60) == 0
    assert [trial["config"] for trial in stored_trials(rig.cluster, job)][2:] == [held]
    assert rig.cluster.query("SELECT * FROM rounds WHERE worker IS NOT NULL") == []
    rig.start_worker()
    assert rig.check_end(job).failures == {}
    assert rig.cluster.log("server").count("is lost") == losses


@pytest.mark.slow
def test_a_sigint_that_comes_with_a_round_is_not_lost(rig):
    rig.worker.send_signal(signal.SIGSTOP)
    job = rig.submit()  # Redis answers the worker's wait, and the answer lies unread

    rig.worker.send_signal(signal.SIGINT)
    rig.worker.send_signal(signal.SIGCONT)

    assert rig.worker.wait(60) == 0
    sql = "SELECT planned FROM tasks JOIN workloads ON task_id = tasks.id WHERE job_id = ?"
    assert rig.cluster.query(sql, job.id) == [(0,)]
    rig.start_worker()
    rig.check_end(job)


@pytest.mark.slow
def test_a_config_that_kills_its_worker_is_given_up_alone(rig):
    # Every search proposes the fallback first.
    job = rig.submit("trial:kill_worker")

    for _ in range(3):
        assert rig.worker.wait(120) == -signal.SIGKILL
        rig.start_worker()

    assert rig.check_end(job).failures == {"killed_worker": 1}


def test_the_search_goes_on_without_a_cost_model_that_keeps_crashing(shared_rig, tmp_path):
    rig = shared_rig
    (tmp_path / "xgboost.py").write_text("import ctypes\nctypes.string_at(0)\n")
    if rig.worker:
        rig.stop_worker()
    rig.plants.set()
    inherited = rig.cluster.env.get("PYTHONPATH")
    rig.start_worker(PYTHONPATH=f"{tmp_path}:{inherited}" if inherited else tmp_path)

    job = rig.cluster.tune("batch_matmul:1x8x8,1x8x8", trials=42)  # x86 fits from 32 on

    rig.stop_worker()
    assert (job.state, job.workloads[0].trials, job.workloads[0].failures) == ("succeeded", 42, {})
    assert "cost model kept crashing" in job.workloads[0].reason
    rig.check_books()
