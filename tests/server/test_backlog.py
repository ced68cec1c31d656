"""Scheduling among many waiting jobs. Its speed is measured by benchmarks.limits."""

import contextlib
import sqlite3
from collections import Counter

import pytest

from tests.faults.scripted import ScriptedWorker
from tests.support import bulk
from tests.support.processes import Cluster, until
from tunehub_core.rounds import SearchRound
from tunehub_server.scheduling.planner import Planner

LAYER = "dense:4x8,8x8"
UNPLACED = "SELECT COUNT(*) FROM workloads WHERE open AND task_id IS NULL"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("backlog"), TUNEHUB_LEASE_SECONDS=600)
    with contextlib.closing(cluster):
        cluster.start_server()
        yield cluster


def steps_to_find_a_round(cluster, queue):
    """Of SQLite's virtual machine, which no load on this one changes."""
    steps = []
    with contextlib.closing(sqlite3.connect(cluster.data_dir / "tunehub.db")) as db:
        db.execute("SELECT 1 FROM jobs")  # reads the schema
        db.set_progress_handler(lambda: steps.append(1), 1)
        assert Planner(db, Counter([queue])).create_rounds() == []
    return len(steps)


def test_jobs_for_an_absent_device_cost_others_nothing_and_are_all_placed_when_it_returns(server):
    idle, away = ScriptedWorker(server, "llvm-idle"), ScriptedWorker(server, "llvm-away")
    layers = [f"dense:{n}x8,8x8" for n in range(1, 51)]
    jobs = [server.client.submit(layers, device="llvm-away")]
    away.http.delete(f"/workers/{away.id}")
    jobs.append(server.client.submit(layers, device="llvm-away"))
    few = steps_to_find_a_round(server, idle.queue)
    for job in jobs:
        bulk.copy_job(server, job.id, 99)

    assert steps_to_find_a_round(server, idle.queue) == few
    assert server.query(UNPLACED) == [(5000,)]
    away.register()
    until(lambda: server.query(UNPLACED) == [(0,)], 30)


def test_a_claim_holds_every_trial_as_it_was_delivered(server):
    worker = ScriptedWorker(server, "llvm-long")
    server.client.submit([LAYER], device="llvm-long", trials=9000)
    round_, delivery = worker.take_search(), worker.delivery(range(2500))
    for number, trial in enumerate(delivery["trials"]):
        trial["candidate"] |= {"template": 'é"\\' * 100, "index": number}
        trial |= {"seconds": 1e-5 / (number + 3), "error": None}
    delivery["trials"][7] |= {"outcome": "run_failed", "seconds": None}
    worker.post(f"/tasks/{round_['task']['id']}/trials", **delivery)

    again = SearchRound(**worker.post(f"/rounds/{round_['id']}/claim", worker=worker.id))

    assert [trial.model_dump() for trial in again.trials] == delivery["trials"]
    path = f"/rounds/{again.id}/reservations"
    assert worker.post(path, candidates=[], cursor=again.cursor)["trials"] == []


def test_a_round_on_which_the_server_keeps_failing_ends_its_job(server):
    worker = ScriptedWorker(server, "llvm-garbled")
    job = server.client.submit([LAYER], device="llvm-garbled", trials=2)
    round_ = worker.take_search()
    worker.deliver(round_, [0])
    server.change(f"UPDATE trials SET candidate = '{{' WHERE task_id = {round_['task']['id']}")
    # Two tries are left, as each takes a second.
    server.change(f"UPDATE tasks SET failures = 6 WHERE id = {round_['task']['id']}")
    worker.end(round_)

    job = worker.finish(server.client, job)

    assert job.state == "failed"
    assert "The server failed" in job.workloads[0].reason


def test_health_tells_when_the_scheduler_lags(server):
    def health():
        return server.http.get("/healthz").json()

    until(lambda: health()["status"] == "ok", 30)
    with contextlib.closing(sqlite3.connect(server.data_dir / "tunehub.db")) as db:
        db.execute("BEGIN IMMEDIATE")  # the scheduler now waits for the store
        until(lambda: health()["status"] == "degraded", 20)
        assert (health()["scheduler"], health()["queue"]) == (False, True)
        assert health()["scheduler_lag_seconds"] >= 5
    until(lambda: health()["status"] == "ok", 30)
