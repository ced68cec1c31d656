"""How much sooner two workers with one core each finish one task than one such worker.

python -m benchmarks.workers
"""

import contextlib
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.processes import Cluster

LAYER = "dense:128x384,384x384"
TRIALS = 128
SEEDS = range(3)


def seconds_with(workers: int, seed: int) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Cluster(Path(folder))) as cluster,
    ):
        cluster.start_server()
        for number, core in enumerate(sorted(os.sched_getaffinity(0))[:workers]):
            cluster.start_worker(prefix=["taskset", "-c", core], TUNEHUB_SEED=2 * seed + number)
        start = time.monotonic()
        job = cluster.tune(LAYER, trials=TRIALS)
        seconds = time.monotonic() - start
        lines = cluster.client.job_log(job.id, all_trials=True).splitlines()
        distinct = {json.dumps(json.loads(line)["config"]) for line in lines}
        # The store would hide a repeat, so count what the workers sent it.
        repeats = cluster.log("server").count("already stored")
        shares = [n for (n,) in cluster.query("SELECT COUNT(*) FROM trials GROUP BY worker")]
    print(
        f"{workers} worker(s): {seconds:.1f} s, trials {shares}, "
        f"{len(distinct)} distinct, {repeats} repeated"
    )
    return seconds


def main() -> None:
    ratios = [seconds_with(1, seed) / seconds_with(2, seed) for seed in SEEDS]
    print(f"Two workers finish {statistics.median(ratios):.2f}x sooner, as a median.")


if __name__ == "__main__":
    main()
