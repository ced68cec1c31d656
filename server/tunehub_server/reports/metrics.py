"""Prometheus metrics, read from the store and the fleet at each scrape."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from tunehub_core.messages import RESOLVED, JobState
from tunehub_core.trials import Outcome
from tunehub_server.reports.backlog import backlog
from tunehub_server.reports.busy_clock import BusyClock
from tunehub_server.scheduling.scheduler import Scheduler
from tunehub_server.store.database import Db

_WAIT_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
# The tasks keep count of these, and a GPU's search drops many configs for each that it measures.
_SEARCHED_FOR = [outcome for outcome in get_args(Outcome) if outcome not in ("ok", "invalid")]
# The repeated condition lets SQLite use the partial index, so no good trial is ever read.
_FAILURES = f"""
SELECT device, outcome, COUNT(*) FROM tasks CROSS JOIN trials ON task_id = tasks.id
WHERE outcome != 'ok' AND outcome IN ({", ".join("?" * len(_SEARCHED_FOR))})
GROUP BY device, outcome
"""


def _labelled(
    family: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    documentation: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    metric = family(name, documentation, labels=[label])
    for label_value, value in values.items():
        metric.add_metric([label_value], value)
    return metric


def _trial_counts(db: Db, devices: list[str]) -> dict[str, dict[str, int]]:
    counts = {device: dict.fromkeys(get_args(Outcome), 0) for device in devices}
    for device, measured, dropped in db.execute(
        "SELECT device, SUM(trials), SUM(dropped) FROM tasks GROUP BY device"
    ):
        counts[device].update(ok=measured, invalid=dropped)
    for device, outcome, count in db.execute(_FAILURES, _SEARCHED_FOR):
        counts[device][outcome] = count
        # A rejected trial was `ok` first, and Prometheus takes any fall of a counter for a reset.
        if outcome != "rejected":
            counts[device]["ok"] -= count
    return counts


def _trials(db: Db, devices: list[str]) -> Iterator[Metric]:
    counts = _trial_counts(db, devices)
    yield _labelled(
        CounterMetricFamily,
        "tunehub_rejections",
        "Trials that timed well and then failed verification.",
        "device",
        {device: outcomes.pop("rejected") for device, outcomes in counts.items()},
    )
    trials = CounterMetricFamily(
        "tunehub_trials", "Trials, by how their measurement ended.", labels=["device", "outcome"]
    )
    for device, outcomes in counts.items():
        for outcome, count in outcomes.items():
            trials.add_metric([device, outcome], count)
    yield trials


def _jobs(db: Db) -> Iterator[Metric]:
    states = dict.fromkeys(get_args(JobState), 0)
    states.update(map(tuple, db.execute("SELECT state, COUNT(*) FROM jobs GROUP BY state")))
    yield _labelled(GaugeMetricFamily, "tunehub_jobs", "Jobs in each state.", "state", states)
    oldest = db.execute(
        "SELECT MIN(created_at) FROM jobs WHERE finished_at IS NULL AND state = 'queued'"
    ).fetchone()[0]
    yield GaugeMetricFamily(
        "tunehub_queue_oldest_seconds",
        "How long the oldest queued job has waited.",
        max(time.time() - oldest, 0) if oldest else 0,
    )
    total, *counts = db.execute(
        f"SELECT TOTAL(wait), {', '.join(f'TOTAL(wait <= {b})' for b in _WAIT_BUCKETS)}, COUNT(*) "
        "FROM (SELECT MAX(started_at - created_at, 0) AS wait FROM jobs WHERE started_at NOTNULL)"
    ).fetchone()
    yield HistogramMetricFamily(
        "tunehub_queue_wait_seconds",
        "From a job's submission until a worker first took it.",
        list(zip([*(f"{bound:.1f}" for bound in _WAIT_BUCKETS), "+Inf"], counts, strict=True)),
        total,
    )


def _store_use(db: Db) -> Iterator[Metric]:
    resolved, hits = db.execute(
        "SELECT COUNT(*), TOTAL(new_trials = 0 AND trials_before > 0) FROM workloads "
        f"WHERE status IN ({', '.join('?' * len(RESOLVED))})",
        RESOLVED,
    ).fetchone()
    yield CounterMetricFamily(
        "tunehub_store_hits", "Workloads that were resolved from stored trials alone.", hits
    )
    yield CounterMetricFamily(
        "tunehub_store_misses", "All other workloads that were resolved.", resolved - hits
    )


class Metrics(Collector):
    def __init__(self, hub: Scheduler, clock: BusyClock) -> None:
        self._hub, self._clock = hub, clock

    def _fleet(self, devices: list[str]) -> Iterator[Metric]:
        fleet = self._hub.fleet
        live = Counter(m.hello.device.name for m in fleet.members() if fleet.is_live(m))
        yield _labelled(
            GaugeMetricFamily,
            "tunehub_workers",
            "Live workers.",
            "device",
            {device: live[device] for device in devices},
        )
        yield _labelled(
            CounterMetricFamily,
            "tunehub_device_busy_seconds",
            "Time that workers spent in rounds, since the server started.",
            "device",
            {device: self._clock.seconds.get(device, 0) for device in devices},
        )
        yield GaugeMetricFamily(
            "tunehub_redis_up", "Whether the server reaches Redis.", not self._hub.queue.error
        )

    def collect(self) -> Iterator[Metric]:
        with self._hub.database.read() as db:
            work = backlog(db)
            devices = [entry.device for entry in work.devices]
            stored = [*_jobs(db), *_trials(db, devices), *_store_use(db)]
        yield _labelled(
            GaugeMetricFamily,
            "tunehub_queue_depth",
            "Tasks that a job needs, and that no worker has now.",
            "device",
            {entry.device: entry.waiting for entry in work.devices},
        )
        yield GaugeMetricFamily(
            "tunehub_unplaced_workloads", "Workloads that no worker can serve yet.", work.unplaced
        )
        yield from stored
        yield from self._fleet(devices)
