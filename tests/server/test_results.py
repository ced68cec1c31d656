"""What a job gave stays as it was, and `again` measures anew beside it."""

import json

from tests.faults.scripted import VERSION, ScriptedWorker, candidate
from tests.support.logged import entries

LAYER = "dense:4x8,8x8"


def answers(hub, job):
    paths = ["", "/log", "/log?trials=all"]
    return [hub.http.get(f"/v1/jobs/{job.id}{path}").text for path in paths]


def tune_to(hub, worker, job, number, seconds):
    """The job finds this config, which becomes its record."""
    round_, delivery = worker.take_search(), worker.delivery([number])
    delivery["trials"][0]["seconds"] = seconds
    worker.post(f"/tasks/{round_['task']['id']}/trials", **delivery)
    worker.end(round_)
    record = {"candidate": candidate(number), "seconds": seconds, "checks": ["memory"]}
    worker.end(worker.take(), records=[record], fallback_seconds=1)
    return hub.client.job(job.id)


def costs(log):
    return [entry["result"][0][0] for entry in entries(log)]


def test_a_later_job_changes_nothing_of_one_that_has_ended(hub):
    client, worker, where = hub.client, ScriptedWorker(hub, "llvm-kept"), {"device": "llvm-kept"}
    first = worker.finish(client, client.submit([LAYER], trials=1, **where))
    cancelled = client.cancel(client.submit([LAYER], trials=5, **where).id)
    before = [answers(hub, job) for job in (first, cancelled)]

    later = tune_to(hub, worker, client.submit([LAYER], trials=2, **where), 5, 1e-4)

    assert (later.workloads[0].trials, later.workloads[0].best_ms) == (2, 0.1)
    assert costs(client.device_log("llvm-kept")) == [1e-4]
    assert [answers(hub, job) for job in (first, cancelled)] == before


def test_a_job_log_has_what_an_absent_device_and_a_live_one_resolved(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    client, absent = cluster.client, ScriptedWorker(cluster, "llvm-absent")
    # Its own target is the one asked for, so it is preferred even while it has no worker.
    absent.finish(client, client.submit([LAYER], trials=1, target="llvm"))
    absent.http.delete(f"/workers/{absent.id}")
    live = ScriptedWorker(cluster, "llvm-live")
    live.hello["device"]["target"] = "llvm -mcpu=haswell"
    live.register()

    job = live.finish(client, client.submit([LAYER, "dense:5x8,8x8"], trials=1, target="llvm"))

    assert [w.device for w in job.workloads] == ["llvm-absent", "llvm-live"]
    assert len(entries(client.job_log(job.id))) == job.resolved == 2


def test_again_measures_anew_and_the_old_record_is_served_until_then(hub):
    client, worker, where = hub.client, ScriptedWorker(hub, "llvm-anew"), {"device": "llvm-anew"}
    first = worker.finish(client, client.submit([LAYER], trials=1, **where))
    before = answers(hub, first)
    worker.http.delete(f"/workers/{worker.id}")

    options = ["--again", "--trials", 1, "--device", "llvm-anew", "--detach"]
    job = client.job(hub.run("tune", LAYER, *options).stdout.strip())

    assert (job.again, job.state, job.workloads[0].trials) == (True, "queued", 0)
    worker.register()
    worker.perform(worker.take())
    assert costs(client.device_log("llvm-anew")) == [1e-3]

    # The very same config, which the new driver has made slower.
    (workload,) = tune_to(hub, worker, job, 0, 5e-3).workloads

    assert (workload.status, workload.trials, workload.new_trials) == ("tuned", 1, 1)
    assert costs(client.device_log("llvm-anew")) == [5e-3]
    assert client.submit([LAYER], trials=1, **where).workloads[0].best_ms == 5
    assert answers(hub, first) == before
    assert {device.name: device.records for device in client.devices()}["llvm-anew"] == 1
    library = hub.http.get("/v1/dashboard/library", params=where).json()
    assert [entry["best_ms"] for entry in library["items"]] == [5]


def test_pull_gives_the_records_of_the_version_that_is_asked_for_or_refuses(hub):
    client, jobs = hub.client, {}
    for version, layer in [(VERSION, LAYER), ("0.14.0", "dense:5x8,8x8")]:
        worker = ScriptedWorker(hub, "llvm-versions", version=version)
        jobs[version] = worker.finish(
            client, client.submit([layer], device="llvm-versions", trials=1)
        )
        worker.http.delete(f"/workers/{worker.id}")

    pulled = hub.run("log", "pull", "--device", "llvm-versions", "--tvm-version", "0.14.0")
    refused = hub.run("log", "pull", "--job", jobs[VERSION].id, "--tvm-version", "0.14.0")

    assert json.loads(pulled.stdout)["tvm_version"] == "0.14.0"
    assert (refused.returncode, refused.stdout) == (1, "")
    assert f"It has those of: {VERSION}" in refused.stderr
    assert client.job_log(jobs[VERSION].id, tvm_version=VERSION)
    assert hub.http.get("/v1/logs/llvm-versions?tvm_version=0.7").status_code == 404
