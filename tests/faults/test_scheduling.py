"""What the server does about faults, on a real server and Redis, with workers that are scripted."""

import contextlib
import itertools
import sqlite3

import pytest
from redis import RedisError

from tests.faults import family
from tests.faults.scripted import ScriptedWorker, candidate
from tests.support.processes import Cluster, until
from tunehub_core.trials import Candidate

LAYER = "dense:4x8,8x8"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("scheduling"), TUNEHUB_LEASE_SECONDS=1)
    with contextlib.closing(cluster):
        cluster.start_server()
        yield cluster


@pytest.fixture
def device():
    return f"llvm-scripted-{next(_numbers)}"


def go_silent(server, round_):
    until(lambda: not server.query("SELECT 1 FROM rounds WHERE id = ?", round_["id"]))


def test_a_repeated_delivery_is_stored_once(cluster):
    cluster.start_server()
    worker = ScriptedWorker(cluster)
    job = cluster.client.submit([LAYER], trials=3)
    round_ = worker.take_search()

    worker.deliver(round_, [0, 1])
    cluster.server.kill()
    cluster.server.wait()
    cluster.start_server()
    assert cluster.client.job(job.id).workloads[0].trials == 2
    worker.deliver(round_, [1, 0, 1])

    assert cluster.client.job(job.id).workloads[0].trials == 2
    assert len(cluster.client.job_log(job.id, all_trials=True).splitlines()) == 2


def answers(redis):
    with contextlib.suppress(RedisError):
        return redis.ping()


def test_a_round_that_redis_lost_is_queued_again(server, device):
    worker = ScriptedWorker(server, device)
    job = server.client.submit([LAYER], device=device, trials=2)
    until(lambda: worker.beat() and worker.redis.llen(f"rq:queue:{worker.queue}"))
    redis = family.find(server.server.pid, "redis")

    redis.kill()
    until(lambda: family.find(server.server.pid, "redis") not in (None, redis))
    until(lambda: answers(worker.redis) and server.http.get("/healthz").json()["queue"])

    assert worker.finish(server.client, job).state == "succeeded"


def test_a_lost_round_moves_on_and_its_late_result_is_ignored(server, device):
    lost = ScriptedWorker(server, device)
    job = server.client.submit([LAYER], device=device, trials=2)
    round_ = lost.take_search()

    go_silent(server, round_)

    assert lost.beat(round_["id"]) == {"stop": True}
    late = lost.http.post(
        f"/rounds/{round_['id']}/result", json={"kind": "failure", "error": "x", "permanent": True}
    )
    assert late.status_code == 404
    assert ScriptedWorker(server, device).finish(server.client, job).state == "succeeded"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE workloads SET names = 'not JSON'",
        "UPDATE jobs SET trials = 'many'",
        "UPDATE reservations SET candidate = 'not JSON', strikes = 2",
    ],
    ids=["resolving it fails", "giving it a round fails", "releasing its round fails"],
)
def test_a_damaged_job_fails_once_and_does_not_stop_the_others(cluster, damage):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    unlucky = ScriptedWorker(cluster, "llvm-unlucky")
    damaged = cluster.client.submit([LAYER], device="llvm-unlucky", trials=4, time_limit=1000)
    lost = [unlucky.take_search()]
    unlucky.reserve(lost[0], [0])
    worker = ScriptedWorker(cluster)
    job = cluster.client.submit([LAYER], device="llvm-scripted", trials=2)
    lost.append(worker.take_search())
    cluster.server.terminate()
    cluster.server.wait()
    with contextlib.closing(sqlite3.connect(cluster.data_dir / "tunehub.db")) as db, db:
        assert db.execute(f"{damage} WHERE rowid = 1").rowcount == 1

    cluster.start_server(TUNEHUB_LEASE_SECONDS=1)

    for round_ in lost:
        go_silent(cluster, round_)
    unlucky.register()
    worker.register()
    assert worker.finish(cluster.client, job).state == "succeeded"
    assert cluster.log("server").count(f"job={damaged.id} Scheduling failed") == 1
    ((state, reason),) = cluster.query(
        "SELECT state, reason FROM jobs j JOIN workloads ON job_id = j.id WHERE j.id = ?",
        damaged.id,
    )
    assert (state, "failed to schedule" in reason) == ("failed", True)


def test_a_config_that_was_held_beside_a_deadly_one_is_not_given_up(server, device):
    worker = ScriptedWorker(server, device)
    job = server.client.submit([LAYER], device=device, trials=4)
    for _ in range(3):
        round_ = worker.take_search()
        worker.reserve(round_, [1, 2])
        go_silent(server, round_)

    assert server.client.job(job.id).workloads[0].failures == {"killed_worker": 1}
    grant = worker.reserve(worker.take_search(), [1, 2])
    assert grant["granted"] == [Candidate(**candidate(2)).id]


def test_a_task_whose_rounds_keep_failing_ends_with_their_error(server, device):
    worker = ScriptedWorker(server, device)
    job = server.client.submit([LAYER], device=device)
    worker.perform = lambda round_: worker.http.post(
        f"/rounds/{round_['id']}/result", json={"kind": "failure", "error": "the driver is gone"}
    )

    job = worker.finish(server.client, job)

    assert (job.state, job.workloads[0].reason) == ("failed", "the driver is gone")


def test_a_large_job_does_not_starve_a_small_one(cluster):
    cluster.start_server()
    worker = ScriptedWorker(cluster)
    large = cluster.client.submit([f"dense:{n}x16,16x16" for n in range(1, 200)], trials=1000)
    for _ in range(5):
        worker.perform(worker.take())

    small = cluster.client.submit([LAYER], trials=2)
    served = []
    while not cluster.client.job(small.id).finished and len(served) < 20:
        worker.perform(round_ := worker.take())
        served.append(round_["job"])

    # Its plan, two searches and its confirmation, in turns with the large job's rounds.
    assert served == [large.id, small.id] * 4


def test_a_record_that_fails_a_later_verification_is_withdrawn(cluster):
    cluster.start_server()
    worker = ScriptedWorker(cluster)
    first = worker.finish(cluster.client, cluster.client.submit([LAYER], trials=1))
    assert cluster.client.job_log(first.id)

    second = cluster.client.submit([LAYER], trials=2)
    round_, better = worker.take_search(), worker.delivery([1])
    better["trials"][0]["seconds"] /= 2
    worker.post(f"/tasks/{round_['task']['id']}/trials", **better)
    worker.end(round_)
    rejections = [{"candidate": candidate(n), "reason": "wrong"} for n in (0, 1)]
    confirm = worker.take()["id"]
    worker.post(f"/rounds/{confirm}/result", kind="confirm", rejections=rejections, error="wrong")

    assert cluster.client.job(second.id).state == "failed"
    assert cluster.client.device_log("llvm-scripted") == cluster.client.job_log(first.id) == ""
    assert "withdrawn" in cluster.client.job(first.id).workloads[0].reason
