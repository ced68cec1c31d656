"""Times the workloads of a face recognition model, as TVM 0.7 printed them for a CUDA build."""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.gpu.checks import DOCTOR
from benchmarks.gpu.steps import Failed, Machine, Step, needed
from tunehub_core.build_output import read_build_output
from tunehub_core.operators.layers import parse_layer

_OUTPUT = Path(__file__).parents[2] / "tests/data/build_output/face-model-cuda-0.7.txt"
_TURNS = 5
_COLUMNS = ("fallback", "TuneHub", "XGBTuner", "cuDNN")


def _layers() -> list[str]:
    findings = read_build_output(_OUTPUT.read_text()).findings
    return list(dict.fromkeys(f.operator.label for f in findings if f.operator))


def _fastest(lines: list[str]) -> str | None:
    """The record that TVM picks."""
    costs = {line: json.loads(line)["result"] for line in lines}
    good = {line: sum(r[0]) / len(r[0]) for line, r in costs.items() if r[1] == 0}
    return min(good, key=good.__getitem__, default=None)


def _ours(machine: Machine, number: int, layer: str, seconds: float, _: object) -> Any:
    job, log = machine.tune(f"face-{number}", layer, time_limit=seconds)
    assert job.finished_at
    return {
        "seconds": (job.finished_at - job.created_at).total_seconds(),
        "trials": job.workloads[0].trials,
        "line": _fastest(log.decode().splitlines()),
    }


def _stock(machine: Machine, layer: str, results: dict[str, Any]) -> Any:
    """For as long as TuneHub took, verification included."""
    target, seconds = (
        needed(results, DOCTOR)["target"],
        needed(results, f"tunehub {layer}")["seconds"],
    )
    with tempfile.NamedTemporaryFile("r") as log:
        operator = parse_layer(layer).model_dump_json()
        machine.script("stock.py", "XGBTuner", target, operator, 10**6, log.name, seconds)
        lines = log.read().splitlines()
    return {"trials": len(lines), "line": _fastest(lines)}


def _cudnn(operator: str) -> float | None:
    """With the first Python that has PyTorch and can see the GPU."""
    for python in filter(None, [sys.executable, shutil.which("python3")]):
        command = [python, Path(__file__).with_name("with_pytorch.py"), operator]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise Failed(f"PyTorch failed: {done.stderr[-2000:]}")
        if (seconds := json.loads(done.stdout)) is not None:
            return float(seconds)
    return None


def _time(machine: Machine, layer: str, results: dict[str, Any]) -> Any:
    """Where stock found no config that runs, its user has the fallback."""
    lines = [None, *(needed(results, f"{tuner} {layer}")["line"] for tuner in ("tunehub", "stock"))]
    target, operator = needed(results, DOCTOR)["target"], parse_layer(layer).model_dump_json()
    times = machine.script("retime.py", target, operator, _TURNS, stdin=json.dumps(lines))
    return dict(zip(_COLUMNS, [*times, _cudnn(operator)], strict=True))


def steps(machine: Machine, seconds: float) -> dict[str, Step]:
    found: dict[str, Step] = {}
    for number, layer in enumerate(_layers()):
        found[f"tunehub {layer}"] = partial(_ours, machine, number, layer, seconds)
        found[f"stock {layer}"] = partial(_stock, machine, layer)
        found[f"time {layer}"] = partial(_time, machine, layer)
    return found


def table(results: dict[str, Any]) -> str:
    timed = {layer: results[f"time {layer}"] for layer in _layers() if f"time {layer}" in results}
    if not timed:
        return "No workload has been timed."
    rows = [["Workload", "Seconds", "Trials", "Stock's trials", *(f"{c}, µs" for c in _COLUMNS)]]
    rows.append(["---", *["---:"] * (len(rows[0]) - 1)])
    for layer, times in timed.items():
        ours, stock = results[f"tunehub {layer}"], results[f"stock {layer}"]
        latencies = [f"{times[c] * 1e6:,.1f}" if times[c] else "" for c in _COLUMNS]
        rows.append([layer, f"{ours['seconds']:.0f}", ours["trials"], stock["trials"], *latencies])
    ratios = [[t[c] / t["TuneHub"] for t in timed.values() if t[c]] for c in _COLUMNS]
    means = [f"{geometric_mean(column):.2f}" if column else "" for column in ratios]
    rows.append(["Over TuneHub's, geometric mean", "", "", "", *means])
    heading = f"{results[DOCTOR]['device']}, {len(timed)} of {len(_layers())} workloads:\n"
    return "\n".join([heading, *(f"| {' | '.join(map(str, row))} |" for row in rows)])
