"""A store of an earlier format opens whole."""

import contextlib
import signal
import sqlite3

from tests.support.processes import Cluster

ENGINES = ("autotvm", "metaschedule")


def test_format_1_keeps_everything_and_races_metaschedules_shapes_again(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as hub:

        def tune():
            return [hub.tune("dense:2x16,8x16", engine=engine, trials=2) for engine in ENGINES]

        def stored():
            logs = [hub.http.get(f"/v1/jobs/{job.id}/log").content for job in jobs]
            return logs, hub.query("SELECT * FROM trials"), hub.query("SELECT * FROM records")

        def published():
            sql = "SELECT MAX(published_at) FROM records JOIN tasks ON id = task_id"
            return hub.query(f"{sql} GROUP BY engine ORDER BY engine")

        hub.start_server()
        hub.start_worker()
        jobs = tune()
        before, (autotvm_at, metaschedule_at) = stored(), published()
        hub.server.send_signal(signal.SIGINT)
        hub.server.wait()
        # Formats 1 and 2 have the same tables.
        with contextlib.closing(sqlite3.connect(hub.data_dir / "tunehub.db")) as db:
            db.execute("PRAGMA user_version = 1")

        hub.start_server()

        assert stored() == before
        assert [job.state for job in tune()] == ["succeeded"] * 2
        assert hub.query("SELECT * FROM trials") == before[1]
        assert published()[0] == autotvm_at
        assert published()[1] > metaschedule_at
