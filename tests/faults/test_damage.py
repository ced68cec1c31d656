"""A page of the store that the disk has spoilt."""

from tests.faults.scripted import ScriptedWorker
from tests.support import bulk


def test_whoever_meets_it_is_told_that_the_store_is_damaged(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    worker = ScriptedWorker(cluster)
    done = worker.finish(cluster.client, cluster.client.submit(["dense:2x8,8x8"], trials=1))
    log, store = cluster.client.job_log(done.id), cluster.data_dir / "tunehub.db"
    ((page,),) = cluster.query("SELECT rootpage FROM sqlite_master WHERE name = 'trials'")
    ((size,),) = cluster.query("PRAGMA page_size")
    with bulk.stopped(cluster), store.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    worker = ScriptedWorker(cluster)
    job = cluster.client.submit(["dense:2x8,8x8"], trials=2)
    assert worker.try_to_take() is None

    answer = cluster.http.get(f"/v1/jobs/{job.id}")
    backup = cluster.run("backup", "copy.db")

    message = f"The store {store} is damaged"
    assert (answer.status_code, backup.returncode) == (500, 1)
    assert message in answer.json()["detail"]
    assert message in backup.stderr
    assert not list(cluster.folder.glob("*copy.db*"))
    assert (
        cluster.http.get("/healthz").json().items()
        >= {"status": "degraded", "store": False}.items()
    )
    assert cluster.client.job_log(done.id) == log
