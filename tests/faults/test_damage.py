"""A page of the store that the disk has spoilt."""

import contextlib

import pytest

from tests.faults.scripted import ScriptedWorker
from tests.support import bulk
from tunehub_server.errors import StoreDamaged
from tunehub_server.store import devices
from tunehub_server.store.database import Database


def spoil(cluster, table):
    ((page,),) = cluster.query("SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    ((size,),) = cluster.query("PRAGMA page_size")
    with (cluster.data_dir / "tunehub.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def test_tune_ends_though_its_worker_cannot_even_join(cluster, toolchain):
    toolchain()
    cluster.data_dir.mkdir()
    Database(cluster.data_dir / "tunehub.db").close()
    spoil(cluster, "toolchains")

    done = cluster.run("tune", "dense:2x8,8x8", "--trials", 1)

    assert done.returncode == 1
    assert "tunehub.db is damaged" in done.stderr


def test_text_that_is_garbled_counts_as_damage(tmp_path):
    with contextlib.closing(Database(tmp_path / "tunehub.db")) as database:
        with database.write() as db:
            db.execute("INSERT INTO devices (name, description) VALUES ('a', CAST(x'ff' AS TEXT))")
        with pytest.raises(StoreDamaged), database.read() as db:
            devices.known(db)


def test_whoever_meets_it_is_told_that_the_store_is_damaged(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    worker = ScriptedWorker(cluster)
    done = worker.finish(cluster.client, cluster.client.submit(["dense:2x8,8x8"], trials=1))
    log, store = cluster.client.job_log(done.id), cluster.data_dir / "tunehub.db"
    with bulk.stopped(cluster):
        spoil(cluster, "trials")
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
