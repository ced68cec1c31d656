"""A full disk, backups, and stores that must be left alone."""

import contextlib
import resource
import shutil
import sqlite3
import threading

import psutil
import pytest

from tests.faults.scripted import ScriptedWorker
from tests.support.processes import Cluster, until

LAYER = "dense:4x8,8x8"


def test_a_full_disk_gives_an_error_and_an_intact_store(cluster):
    server = psutil.Process(cluster.start_server().pid)
    worker = ScriptedWorker(cluster)
    job = cluster.client.submit([LAYER], trials=2)
    round_ = worker.take_search()
    worker.deliver(round_, [0])
    path, refused = f"/tasks/{round_['task']['id']}/trials", worker.delivery(range(1, 500))

    # There is room for a part of the next transaction, so that it is torn.
    usual = server.rlimit(resource.RLIMIT_FSIZE)
    room = (cluster.data_dir / "tunehub.db-wal").stat().st_size + 6000
    server.rlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    answers = [
        worker.http.post(path, json=refused),
        cluster.http.post("/v1/jobs", json={"workloads": [dict(job.workloads[0].operator)]}),
    ]

    assert [answer.status_code for answer in answers] == [507, 507]
    assert "Free some space" in answers[1].json()["detail"]
    assert [summary.id for summary in cluster.client.jobs()] == [job.id]
    assert cluster.client.job(job.id).workloads[0].trials == 1
    assert cluster.query("PRAGMA integrity_check") == [("ok",)]

    server.rlimit(resource.RLIMIT_FSIZE, usual)
    assert worker.http.post(path, json=refused).status_code == 204
    worker.end(round_)
    job = worker.finish(cluster.client, job)
    assert (job.state, job.workloads[0].trials) == ("succeeded", 500)
    assert cluster.query("SELECT COUNT(*) FROM trials") == [(500,)]


def test_a_backup_of_a_live_store_is_consistent_and_can_be_restored(cluster, tmp_path):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    worker = ScriptedWorker(cluster)
    done = worker.finish(cluster.client, cluster.client.submit(["dense:2x8,8x8"], trials=2))
    running = cluster.client.submit([LAYER], trials=7)
    round_ = worker.take_search()
    acknowledged, stop = [], threading.Event()

    def keep_writing():
        while not stop.wait(0.002):
            worker.deliver(round_, range(7 * len(acknowledged), 7 * len(acknowledged) + 7))
            acknowledged.append(True)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        before = 7 * until(lambda: len(acknowledged))
        assert cluster.run("backup", "copy.db").returncode == 0
    finally:
        stop.set()
        writer.join()
    again = cluster.run("backup", "copy.db")
    assert again.returncode == 1
    assert "exists" in again.stderr

    with contextlib.closing(Cluster(tmp_path / "restored", TUNEHUB_LEASE_SECONDS=1)) as restored:
        restored.data_dir.mkdir()
        shutil.copy(tmp_path / "copy.db", restored.data_dir / "tunehub.db")
        restored.start_server()

        assert restored.query("PRAGMA integrity_check") == [("ok",)]
        assert restored.client.job_log(done.id) == cluster.client.job_log(done.id) != ""
        count = len(restored.client.job_log(running.id, all_trials=True).splitlines())
        assert count == restored.client.job(running.id).workloads[0].trials
        assert count >= before
        assert count % 7 == 0  # no delivery was cut in two
        assert ScriptedWorker(restored).finish(restored.client, running).state == "succeeded"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 9999", "newer TuneHub"),
        ("PRAGMA user_version = 13", "once with TuneHub's commit 67b75b5"),
        ("PRAGMA application_id = 7", "not a TuneHub store"),
    ],
)
def test_a_store_that_is_not_this_releases_is_refused_untouched(cluster, change, message):
    cluster.start_server().terminate()
    assert cluster.server.wait(60) == 0
    store = cluster.data_dir / "tunehub.db"
    with contextlib.closing(sqlite3.connect(store)) as db:
        db.execute(change)
    before = store.read_bytes(), store.stat().st_mtime_ns

    done = cluster.run("serve", "--port", 0)

    assert done.returncode == 1
    assert message in done.stderr
    assert (store.read_bytes(), store.stat().st_mtime_ns) == before
    assert cluster.processes() == []
