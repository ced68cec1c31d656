"""Runs stock tuners and TuneHub one after the other, and times all winners again in turns.

python -m benchmarks.tuning [--target T] [--reuse-stock] [--xgb-only]
"""

import argparse
import dataclasses
import json
import sys
from collections.abc import Callable
from statistics import median

from benchmarks.tuning import plot, report
from benchmarks.tuning.options import read_options
from benchmarks.tuning.runs import Run, StockTvm, joined, resolve_target, tunehub
from tunehub_core.identity import digest

Winners = dict[str, str | None]
# The time limit is a little under the goal, as the last verification can run past it.
_LIMIT_SHARE = 0.9
# The auto-scheduler is judged at these multiples of our time.
_PEER_FACTORS = (20, 1)


def _kept(options: argparse.Namespace, asked: list[object], tune: Callable[[], Run]) -> Run:
    """A stock tuner's run on one layer. `asked` starts with the names of the two."""
    path = options.folder / f"{asked[0]}-{digest(asked)}.json"
    if not (options.reuse_stock and path.exists()):
        path.write_text(json.dumps(dataclasses.asdict(tune())))
    run = Run(**json.loads(path.read_text()))
    print(
        f"{asked[0]} {asked[1]}: {run.trial_count} trials in {run.seconds:.0f} s", file=sys.stderr
    )
    return run


def _stock(tvm: StockTvm, tuner: str, layer: str, options: argparse.Namespace) -> Run:
    asked = [tuner, layer, tvm.target, options.stock_trials]
    return _kept(options, asked, lambda: tvm.tune(tuner, layer, options.stock_trials))


def _auto_scheduler(tvm: StockTvm, layer: str, seconds: float, options: argparse.Namespace) -> Run:
    asked = ["Auto-scheduler", layer, tvm.target]
    return _kept(options, asked, lambda: tvm.auto_schedule(layer, seconds))


def _retime(
    tvm: StockTvm, layers: list[str], entries: dict[str, list[Winners]]
) -> dict[str, dict[str, float]]:
    """For each entry and layer, the median over its seeds."""
    latency: dict[str, dict[str, float]] = {name: {} for name in entries}
    for layer in layers:
        times = iter(
            tvm.retime(layer, [winners[layer] for seeds in entries.values() for winners in seeds])
        )
        for name, seeds in entries.items():
            latency[name][layer] = median(next(times) for _ in seeds)
    return latency


def main() -> None:
    options, suite = read_options(__doc__, has_peers=True)
    layers, seeds = list(suite.values()), range(options.seeds)
    target = resolve_target(options.target)
    tvm = StockTvm(target, options.folder)

    tuners = ["XGBTuner"] if options.xgb_only else ["XGBTuner", "DropletTuner"]
    by_layer = {t: {layer: _stock(tvm, t, layer, options) for layer in layers} for t in tuners}
    stock = {tuner: joined([*runs.values()]) for tuner, runs in by_layer.items()}
    cold = [tunehub(layers, target, seed) for seed in seeds]
    cold_seconds = median(run.seconds for run in cold)
    third = cold_seconds / 3 * _LIMIT_SHARE
    ours = {
        "TuneHub": cold,
        "TuneHub, warm store": [tunehub(layers, target, seed, True, third) for seed in seeds],
    }
    entries: dict[str, list[Winners]] = {"Untuned": [dict.fromkeys(layers)]}
    entries |= {name: [run.winners] for name, run in stock.items()}
    seconds = {name: run.seconds for name, run in stock.items()}
    allowances = {"1/10 of XGBTuner's time": seconds["XGBTuner"] / 10}
    if not options.xgb_only:
        allowances["Droplet's time"] = seconds["DropletTuner"]
    for words, allowed in allowances.items():
        for name, run in stock.items():
            if run.seconds > allowed:
                entries[f"{name} in {words}"] = [run.cut_to(allowed)]
                seconds[f"{name} in {words}"] = allowed
        # A run that has stopped by itself within the time needs no second one.
        if cold_seconds > allowed:
            limit = allowed * _LIMIT_SHARE
            ours[f"TuneHub in {words}"] = [
                tunehub(layers, target, seed, False, limit) for seed in seeds
            ]
    if not options.xgb_only:
        each = max(_PEER_FACTORS) * cold_seconds / len(layers)
        runs = [_auto_scheduler(tvm, layer, each, options) for layer in layers]
        peer = joined(runs)
        entries["Auto-scheduler"], seconds["Auto-scheduler"] = [peer.winners], peer.seconds
        for factor in _PEER_FACTORS:
            name = f"Auto-scheduler in {factor}x TuneHub's time"
            seconds[name] = factor * cold_seconds
            found = [run.cut_to(seconds[name] / len(layers)) for run in runs]
            entries[name] = [{layer: line for own in found for layer, line in own.items()}]
    for name, runs in ours.items():
        entries[name] = [run.winners for run in runs]
        seconds[name] = median(run.seconds for run in runs)

    latency = _retime(tvm, layers, entries)
    table = report.table(suite, seconds, latency, "XGBTuner")
    print(f"Target: {target}. Latencies in ms.\n\n{table}\n")
    print(f"TuneHub took 1/{seconds['XGBTuner'] / cold_seconds:.1f} of XGBTuner's time.")
    if len(layers) > 1:
        *rest, slowest = sorted(layers, key=lambda layer: by_layer["XGBTuner"][layer].seconds)
        theirs = seconds["XGBTuner"] - by_layer["XGBTuner"][slowest].seconds
        rest.sort(key=layers.index)
        taken = median(tunehub(rest, target, seed).seconds for seed in seeds)
        print(f"Without {slowest}: {taken:.1f} s against {theirs:.0f} s, 1/{theirs / taken:.1f}.")
    curves = {name: [run] for name, run in stock.items()} | {"TuneHub": cold}
    plot.draw(curves, suite, latency["Untuned"], options.folder / "tuning.png")
    print(f"The plot is {options.folder / 'tuning.png'}.")


if __name__ == "__main__":
    main()
