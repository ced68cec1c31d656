"""Runs stock `tune_tir`, then TuneHub with each engine, and times all winners again.

python -m benchmarks.engines [--target T] [--reuse-stock]
"""

import contextlib
import json
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.tuning import report
from benchmarks.tuning.options import read_options
from benchmarks.tuning.runs import StockTvm, resolve_target, tunehub
from benchmarks.tuning.toolchain import Scripts, kind_of
from tests.support.processes import Cluster
from tunehub_core.identity import digest
from tunehub_core.operators.layers import parse_layer


def _stock(tvm: Scripts, layer: str, trials: int, reuse: bool) -> tuple[float, Path]:
    """Its seconds, and its database."""
    folder = tvm.folder / f"tune_tir-{digest([tvm.target, layer, trials])}"
    kept = folder / "result.json"
    if not (reuse and kept.exists()):
        shutil.rmtree(folder, ignore_errors=True)
        operator = parse_layer(layer).model_dump_json()
        kept.write_text(json.dumps(tvm.script("stock.py", tvm.target, operator, trials, folder)))
    seconds, sound = json.loads(kept.read_text())
    print(f"tune_tir {layer}: {sound} sound trials in {seconds:.0f} s", file=sys.stderr)
    return seconds, folder


def _ours(layers: list[str], target: str, seed: int, database: Path) -> float:
    """Seconds from submitting to holding the database, on a new store."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Cluster(Path(folder))) as cluster,
    ):
        cluster.start_server()
        cluster.start_worker(
            "--kind", kind_of(target), "--engine", "metaschedule", TUNEHUB_SEED=seed
        )
        start = time.monotonic()
        job = cluster.client.submit(layers, target=target, engine="metaschedule")
        job = cluster.client.wait(job.id)
        cluster.client.job_database(job.id, database)
        seconds = time.monotonic() - start
    if job.state != "succeeded":
        sys.exit(f"The job ended as {job.state}: {[workload.reason for workload in job.workloads]}")
    trials = [workload.trials for workload in job.workloads]
    print(f"TuneHub, seed {seed}: {trials} trials in {seconds:.1f} s", file=sys.stderr)
    return seconds


def main() -> None:
    options, suite = read_options(__doc__)
    layers, seeds = list(suite.values()), range(options.seeds)
    target = resolve_target(options.target)
    tvm = Scripts("metaschedule", target, Path(__file__).parent, options.folder)

    stock = {n: _stock(tvm, n, options.stock_trials, options.reuse_stock) for n in layers}
    databases = [options.folder / f"tunehub-{seed}" for seed in seeds]
    ours = [_ours(layers, target, seed, databases[seed]) for seed in seeds]
    autotvm = tunehub(layers, target, 0)

    spent = {
        "tune_tir": sum(seconds for seconds, _ in stock.values()),
        "TuneHub, metaschedule": median(ours),
        "TuneHub, autotvm": autotvm.seconds,
    }
    latency: dict[str, dict[str, float]] = defaultdict(dict)
    old_tvm = StockTvm(target, options.folder)
    for layer in layers:
        operator = parse_layer(layer).model_dump_json()
        untuned, theirs, *times = tvm.script(
            "retime.py", target, operator, stock[layer][1], *databases
        )
        latency["Untuned"][layer], latency["tune_tir"][layer] = untuned, theirs
        latency["TuneHub, metaschedule"][layer] = median(times)
        latency["Its worst seed for each"][layer] = max(times)
        (latency["TuneHub, autotvm"][layer],) = old_tvm.retime(layer, [autotvm.winners[layer]])
    table = report.table(suite, spent, latency, "tune_tir")
    print(f"Target: {target}. Latencies in ms.\n\n{table}\n")
    print(f"TuneHub took 1/{spent['tune_tir'] / median(ours):.1f} of tune_tir's time.")


if __name__ == "__main__":
    main()
