"""One tuner's pass over the suite, and the runs that make one."""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.tuning.suite import NEIGHBOURS
from benchmarks.tuning.toolchain import Scripts, kind_of
from tests.support.processes import TUNEHUB, Cluster
from tunehub_core.operators.layers import parse_layer


@dataclass
class Run:
    seconds: float
    trials: dict[str, list[tuple[float, float, str]]]
    """For each layer: the share of the run's time at which a trial ended, its cost and its line."""
    winners: dict[str, str | None]
    trial_count: int

    def cut_to(self, seconds: float) -> dict[str, str | None]:
        """The winners had every task been given that much less time."""
        share = seconds / self.seconds
        return {
            layer: min(
                ((cost, line) for at, cost, line in trials if at <= share), default=(0, None)
            )[1]
            for layer, trials in self.trials.items()
        }


def _of_layer(layer: str, seconds: float, good: list[tuple[float, float, str]], count: int) -> Run:
    run = Run(seconds, {layer: good}, {}, count)
    run.winners = run.cut_to(seconds)
    return run


def joined(runs: list[Run]) -> Run:
    """Of runs on different layers."""
    return Run(
        sum(run.seconds for run in runs),
        {layer: trials for run in runs for layer, trials in run.trials.items()},
        {layer: winner for run in runs for layer, winner in run.winners.items()},
        sum(run.trial_count for run in runs),
    )


def _cost(entry: Any) -> float:
    costs = entry["result"][0]
    return float(sum(costs) / len(costs))


def resolve_target(asked: str | None) -> str:
    """In full, as this machine's device has it."""
    doctor = [*TUNEHUB, "doctor", "--json", *(["--target", asked] if asked else [])]
    found = json.loads(subprocess.run(doctor, stdout=subprocess.PIPE, check=False).stdout)
    if not found["runs"]:
        sys.exit(" ".join(found["problems"]))
    return str(found["target"])


class StockTvm(Scripts):
    def __init__(self, target: str, folder: Path) -> None:
        super().__init__("autotvm", target, Path(__file__).parent, folder)

    def tune(self, tuner: str, layer: str, trials: int) -> Run:
        with tempfile.NamedTemporaryFile("r") as log:
            operator = parse_layer(layer).model_dump_json()
            spans = self.script("stock.py", tuner, self.target, operator, trials, log.name)
            lines = log.read().splitlines()
        good = []
        for line, entry in ((line, json.loads(line)) for line in lines):
            start, end = spans[entry["input"][1]]
            if entry["result"][1] == 0:
                good.append(((entry["result"][3] - start) / (end - start), _cost(entry), line))
        return _of_layer(layer, sum(end - start for start, end in spans.values()), good, len(lines))

    def auto_schedule(self, layer: str, seconds: float) -> Run:
        with tempfile.NamedTemporaryFile("r") as log:
            operator = parse_layer(layer).model_dump_json()
            start, end = self.script("auto_schedule.py", self.target, operator, seconds, log.name)
            results = [(json.loads(line)["r"], line) for line in log]
        good = [
            ((at - start) / (end - start), statistics.fmean(costs), line)
            for (costs, error, _, at), line in results
            if not error
        ]
        if not good:
            sys.exit(f"All {len(results)} of the auto-scheduler's trials failed on {layer}.")
        return _of_layer(layer, end - start, good, len(results))

    def retime(self, layer: str, lines: list[str | None]) -> list[float]:
        def config(line: str | None) -> str:
            entry = json.loads(line or "{}")
            if "config" not in entry:
                return str(line)
            return json.dumps([entry["input"][1], entry["config"]["entity"]])

        distinct = {config(line): line for line in lines}
        operator = parse_layer(layer).model_dump_json()
        times = self.script(
            "retime.py", self.target, operator, stdin=json.dumps([*distinct.values()])
        )
        return [dict(zip(distinct, times, strict=True))[config(line)] for line in lines]


def _submit(cluster: Cluster, layers: list[str], target: str, time_limit: float | None) -> Run:
    start = time.time()
    job = cluster.client.wait(
        cluster.client.submit(layers, target=target, time_limit=time_limit).id
    )
    cluster.client.job_log(job.id)
    run = Run(time.time() - start, {}, {}, sum(workload.new_trials for workload in job.workloads))
    if job.state != "succeeded":
        sys.exit(f"The job ended as {job.state}: {[workload.reason for workload in job.workloads]}")
    for layer in layers:
        # Answered from the store, which gives this layer's lines alone.
        alone = cluster.client.wait(
            cluster.client.submit([layer], target=target, time_limit=0.001).id
        )
        records = cluster.client.job_log(alone.id).splitlines()
        run.winners[layer] = min(records, key=lambda line: _cost(json.loads(line)))
        lines = cluster.client.job_log(alone.id, all_trials=True).splitlines()
        good = [(json.loads(line), line) for line in lines if json.loads(line)["result"][1] == 0]
        run.trials[layer] = [
            ((e["result"][3] - start) / run.seconds, _cost(e), line) for e, line in good
        ]
    return run


def tunehub(
    layers: list[str], target: str, seed: int, warm: bool = False, time_limit: float | None = None
) -> Run:
    """From submitting to holding the log, on a new store."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Cluster(Path(folder))) as cluster,
    ):
        cluster.start_server()
        cluster.start_worker("--kind", kind_of(target), TUNEHUB_SEED=seed)
        if warm:
            cluster.client.wait(cluster.client.submit(NEIGHBOURS, target=target).id)
        run = _submit(cluster, layers, target, time_limit)
    state = "warm" if warm else "cold"
    print(
        f"TuneHub, {state}, seed {seed}: {run.trial_count} trials in {run.seconds:.1f} s",
        file=sys.stderr,
    )
    return run
