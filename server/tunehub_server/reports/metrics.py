"""Prometheus metrics, read from the store and the fleet at each scrape."""

import time
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from tunehub_core.messages import JobState
from tunehub_server.reports.fleet import backlog
from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.scheduling.scheduler import Scheduler
from tunehub_server.store import rounds, summaries
from tunehub_server.store.database import Database, Db

_WAIT_BUCKETS = (1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)


def _labelled(
    metric: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float]
) -> Metric:
    for label, value in values.items():
        metric.add_metric([label], value)
    return metric


def _gauge(name: str, text: str, values: Mapping[str, float], label: str = "device") -> Metric:
    return _labelled(GaugeMetricFamily(name, text, labels=[label]), values)


def _counter(name: str, text: str, by_device: Mapping[str, float]) -> Metric:
    return _labelled(CounterMetricFamily(name, text, labels=["device"]), by_device)


def _trials(db: Db, devices: list[str]) -> Iterator[Metric]:
    counts = summaries.trials_by_outcome(db, devices)
    yield _counter(
        "tunehub_rejections",
        "Trials that timed well and then failed verification.",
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
    states = dict.fromkeys(get_args(JobState), 0) | summaries.jobs_by_state(db)
    yield _gauge("tunehub_jobs", "Jobs in each state.", states, "state")
    oldest = summaries.oldest_queued_at(db)
    yield GaugeMetricFamily(
        "tunehub_queue_oldest_seconds",
        "How long the oldest queued job has waited.",
        max(time.time() - oldest, 0) if oldest else 0,
    )
    total, counts = summaries.job_waits(db, _WAIT_BUCKETS)
    yield HistogramMetricFamily(
        "tunehub_queue_wait_seconds",
        "From a job's submission until a worker first took it.",
        list(zip([*(f"{bound:.1f}" for bound in _WAIT_BUCKETS), "+Inf"], counts, strict=True)),
        total,
    )


def _store_use(db: Db) -> Iterator[Metric]:
    hits, misses = summaries.hits_and_misses(db)
    yield CounterMetricFamily(
        "tunehub_store_hits", "Workloads that were resolved from stored trials alone.", hits
    )
    yield CounterMetricFamily(
        "tunehub_store_misses", "All other workloads that were resolved.", misses
    )


class BusyClock:
    """Adds up how long each device's workers are busy.

    It looks at the claimed rounds at intervals. So the sum grows while a round runs, and takes in
    rounds that are cancelled or lost, which never report an end.
    """

    def __init__(self, database: Database, fleet: Fleet) -> None:
        self._database, self._fleet, self._sampled = database, fleet, time.monotonic()
        self.seconds: dict[str, float] = {}
        """By device, since the server started."""

    def sample(self) -> None:
        now = time.monotonic()
        elapsed, self._sampled = now - self._sampled, now
        with self._database.read() as db:
            busy = {round_.worker for round_ in rounds.open_rounds(db)}
        for worker in self._fleet.workers():
            if worker.hello.id in busy and self._fleet.is_live(worker):
                device = worker.hello.device.name
                self.seconds[device] = self.seconds.get(device, 0) + elapsed


class Metrics(Collector):
    def __init__(self, scheduler: Scheduler, clock: BusyClock) -> None:
        self._scheduler, self._clock = scheduler, clock

    def _fleet(self, devices: list[str]) -> Iterator[Metric]:
        live, queue = self._scheduler.fleet.live_by_device(), self._scheduler.queue
        yield _gauge("tunehub_workers", "Live workers.", {name: live[name] for name in devices})
        yield _counter(
            "tunehub_device_busy_seconds",
            "Time that workers spent in rounds, since the server started.",
            {name: self._clock.seconds.get(name, 0) for name in devices},
        )
        yield GaugeMetricFamily(
            "tunehub_redis_up", "Whether the server reaches Redis.", not queue.error
        )

    def collect(self) -> Iterator[Metric]:
        with self._scheduler.database.read() as db:
            work = backlog(db)
            devices = [entry.device for entry in work.devices]
            stored = [*_jobs(db), *_trials(db, devices), *_store_use(db)]
        yield _gauge(
            "tunehub_queue_depth",
            "Tasks that a job needs, and that no worker has now.",
            {entry.device: entry.waiting for entry in work.devices},
        )
        yield GaugeMetricFamily(
            "tunehub_unplaced_workloads", "Workloads that no worker can serve yet.", work.unplaced
        )
        yield from stored
        yield from self._fleet(devices)
