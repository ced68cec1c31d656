"""What /metrics says while a scripted worker goes through a job."""

import contextlib
import re
from pathlib import Path
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from tests.faults.scripted import ScriptedWorker, candidate
from tests.support.processes import until
from tunehub_server.reports.metrics import BusyClock, Metrics
from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.store.database import Database

DEVICE = "llvm-scripted"


def scrape(cluster):
    """Each value by its name, less the prefix, and its labels' values."""
    answer = cluster.http.get("/metrics").raise_for_status()
    assert answer.headers["content-type"].startswith("text/plain; version=0.0.4")
    return {
        ",".join([sample.name.removeprefix("tunehub_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(answer.text)
        for sample in family.samples
    }


def assert_metrics(cluster, expected):
    found = scrape(cluster)
    assert {name: found[name] for name in expected} == expected


def test_the_queue_the_workers_and_the_store_hits(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    layers = ["dense:4x8,8x8", "dense:4x16,8x16", "dense:4x32,8x32"]
    job = cluster.client.submit(layers, trials=1)
    assert_metrics(cluster, {"jobs,queued": 1, "unplaced_workloads": 3, "redis_up": 1})
    assert scrape(cluster)["queue_oldest_seconds"] > 0

    worker = ScriptedWorker(cluster)
    busy = f"device_busy_seconds_total,{DEVICE}"
    assert_metrics(cluster, {f"queue_depth,{DEVICE}": 3, f"workers,{DEVICE}": 1, busy: 0})

    round_ = worker.take()
    assert_metrics(
        cluster,
        {f"queue_depth,{DEVICE}": 2, "jobs,queued": 0, "jobs,running": 1, "unplaced_workloads": 0},
    )
    until(lambda: scrape(cluster)[busy] > 0)

    worker.perform(round_)
    job = worker.finish(cluster.client, job)
    cluster.client.submit(layers[:2], trials=1)
    worker.http.delete(f"/workers/{worker.id}").raise_for_status()
    assert_metrics(
        cluster,
        {
            "jobs,succeeded": 2,
            "store_hits_total": 2,
            "store_misses_total": 3,
            "queue_oldest_seconds": 0,
            "queue_wait_seconds_count": 1,
            "queue_wait_seconds_bucket,900.0": 1,
            f"queue_depth,{DEVICE}": 0,
            f"workers,{DEVICE}": 0,
        },
    )
    waited = (job.started_at - job.created_at).total_seconds()
    assert abs(scrape(cluster)["queue_wait_seconds_sum"] - waited) < 1e-3

    names = re.findall(r"^# TYPE (\S+)", cluster.http.get("/metrics").text, re.MULTILINE)
    manual = (Path(__file__).parents[2] / "docs/dashboard.md").read_text()
    assert set(names) == set(re.findall(r"^\| `(tunehub_\w+)`", manual, re.MULTILINE))


def test_trials_are_counted_by_outcome_and_no_count_ever_falls(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    worker = ScriptedWorker(cluster)
    cluster.client.submit(["dense:4x8,8x8"], trials=50)
    round_ = worker.take_search()
    worker.deliver(round_, range(3))
    outcomes = ["invalid", "invalid", "build_failed", "run_timeout"]
    failed = [{"candidate": candidate(n), "outcome": o} for n, o in enumerate(outcomes, 3)]
    worker.post(f"/tasks/{round_['task']['id']}/trials", worker=worker.id, trials=failed)
    counts = {"ok": 3, "invalid": 2, "build_failed": 1, "run_timeout": 1, "run_failed": 0}
    expected = {f"trials_total,{DEVICE},{outcome}": count for outcome, count in counts.items()}
    assert_metrics(cluster, expected | {f"rejections_total,{DEVICE}": 0})

    rejection = {"candidate": candidate(0), "reason": "Its result is wrong."}
    worker.end(round_, exhausted=True)
    worker.end(worker.take(), rejections=[rejection])
    cluster.server.terminate()
    cluster.server.wait()
    cluster.start_server()

    assert_metrics(cluster, expected | {f"rejections_total,{DEVICE}": 1})


def test_a_scrape_reads_no_good_trial_and_no_dropped_config(tmp_path):
    def steps_of_a_scrape():
        steps = []
        with database.read() as db:
            db.set_progress_handler(lambda: steps.append(None), 1)
        assert list(metrics.collect())
        return len(steps)

    def add_trials(first, last):
        with database.write() as db:
            db.executemany(
                "INSERT INTO trials (task_id, candidate_id, candidate, outcome, measured_at) "
                "VALUES (1, ?, '{}', ?, 0)",
                [(n, "ok" if n % 2 else "invalid") for n in range(first, last)],
            )

    with contextlib.closing(Database(tmp_path / "store.db")) as database:
        fleet, queue = Fleet(1), SimpleNamespace(error=None)
        scheduler = SimpleNamespace(database=database, fleet=fleet, queue=queue)
        metrics = Metrics(scheduler, BusyClock(database, fleet))
        with database.write() as db:
            db.execute("INSERT INTO devices (name, description) VALUES ('d', '{}')")
            db.execute(
                "INSERT INTO tasks (engine, tvm_version, device, target, operator) "
                "VALUES ('autotvm', '0', 'd', 'llvm', '{}')"
            )
        add_trials(0, 10)
        few = steps_of_a_scrape()
        add_trials(10, 20_000)

        assert 0 < steps_of_a_scrape() <= few
