"""The rows that tune very large operators, on a real worker."""

import contextlib
import json
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import psutil

from benchmarks.limits.figures import Figure
from tests.faults import family
from tests.support.processes import Cluster
from tunehub import Job

_LONG = "dense:4096x4096,4096x4096"
_LARGE, _SMALL = "conv2d:1x3x1024x1024,32x3x3x3", "conv2d:1x3x16x16,32x3x3x3"
_LARGEST_TENSOR_BYTES = 32 * 1022 * 1022 * 4
_TRIALS = 4


@contextlib.contextmanager
def _with_worker(folder: Path) -> Iterator[Cluster]:
    with contextlib.closing(Cluster(folder, TUNEHUB_LOG_FORMAT="json")) as cluster:
        cluster.start_server()
        cluster.start_worker(TUNEHUB_SEED=1)
        yield cluster


def _resolved(job: Job) -> Figure:
    (workload,) = job.workloads
    measured = f"{job.state}, {workload.best_ms or 0:.0f} ms a run, {workload.speedup or 0:.2f}x"
    return Figure("the job", measured, "succeeded", job.state == "succeeded")


def long_kernel(folder: Path, layer: str = _LONG) -> Iterator[Figure]:
    with _with_worker(folder) as cluster:
        job = cluster.tune(layer, trials=_TRIALS)
        ended = time.time()
        began: dict[str, float] = {}
        for line in map(json.loads, cluster.log("worker").splitlines()):
            kind = line["message"].split()[0]
            began.setdefault(kind, datetime.fromisoformat(line["time"]).timestamp())
    yield _resolved(job)
    searching, verifying = began["Confirm"] - began["Search"], ended - began["Confirm"]
    measured = f"{verifying:.1f} s, after {searching:.1f} s of searching"
    yield Figure("verifying", measured, "no longer", verifying <= searching)


def _peak_bytes(cluster: Cluster, layer: str) -> tuple[int, Job]:
    """Of the worker and all its descendants, with pages that they share counted once."""
    worker, peak = psutil.Process(cluster.workers[0].pid), 0
    job = cluster.client.submit([layer], trials=_TRIALS)
    while not (job := cluster.client.job(job.id)).finished:
        total = 0
        for process in [worker, *family.descendants(worker.pid)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
        peak = max(peak, total)
        time.sleep(0.02)
    return peak, job


def large_tensor(folder: Path) -> Iterator[Figure]:
    with _with_worker(folder) as cluster:
        own, _ = _peak_bytes(cluster, _SMALL)
        peak, job = _peak_bytes(cluster, _LARGE)
    yield _resolved(job)
    times = (peak - own) / _LARGEST_TENSOR_BYTES
    measured = f"{times:.1f} times its largest tensor ({peak / 1e6:.0f} MB less {own / 1e6:.0f} MB)"
    yield Figure("memory beyond a tiny convolution's", measured, "under 10 times", times < 10)
