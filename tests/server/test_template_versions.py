"""A store that was tuned with other templates, as after an upgrade that changed them."""

from tests.faults.scripted import TEMPLATE, ScriptedWorker
from tests.support import bulk
from tests.support.logged import entries

DEVICE = "llvm-scripted"
CHANGED, KEPT, BEGUN = "dense:1x8,8x8", "dense:2x8,8x8", "dense:3x8,8x8"


class Worker(ScriptedWorker):
    """Gives each operator a key of its own, so that a log has a line for each."""

    def perform(self, round_):
        if round_["kind"] != "plan":
            return super().perform(round_)
        key = ["scripted", round_["task"]["operator"]["input"][0]]
        return self.end(round_, templates=[TEMPLATE | {"key": key}])


def shared_rows(cluster):
    return sorted(record["input"][2][0] for record in entries(cluster.client.device_log(DEVICE)))


def test_its_records_leave_the_shared_log_and_open_jobs_start_anew(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    worker = Worker(cluster)
    finished = worker.finish(cluster.client, cluster.client.submit([CHANGED, KEPT], trials=1))
    log = cluster.client.job_log(finished.id)
    job = cluster.client.submit([CHANGED, KEPT, BEGUN], trials=1)
    worker.deliver(held := worker.take_search(), [5])
    assert [w.status for w in cluster.client.job(job.id).workloads] == ["tuned", "tuned", "tuning"]
    assert shared_rows(cluster) == [1, 2]

    with bulk.stopped(cluster):
        cluster.change("UPDATE tasks SET template_version = 0 WHERE operator NOT LIKE '%[2,8]%'")

    assert shared_rows(cluster) == [2]
    assert [w.status for w in cluster.client.job(job.id).workloads] == ["queued", "tuned", "queued"]
    assert cluster.query("SELECT * FROM rounds WHERE id = ?", held["id"]) == []

    job = Worker(cluster).finish(cluster.client, job)

    assert job.state == "succeeded"
    assert [(w.trials, w.new_trials) for w in job.workloads] == [(1, 1), (1, 0), (1, 1)]
    assert shared_rows(cluster) == [1, 2, 3]
    assert cluster.client.job_log(finished.id) == log
    assert cluster.client.job(finished.id) == finished
