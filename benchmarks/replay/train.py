"""Trains the package's prior for GPU kernels anew.

python -m benchmarks.replay.train --device NAME FILE... [--device NAME FILE...] [--leave-out REGEX]

Give it only logs whose licence allows that.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from benchmarks.replay import logs
from benchmarks.replay.folds import FOLDS, fold_of
from benchmarks.replay.pools import FEWEST_CONFIGS
from tunehub_worker.search import prior
from tunehub_worker.search.hints import Hints

_TREES, _DEPTH, _CONFIGS_A_WORKLOAD = 60, 5, 400
_PARAMETERS = {
    "max_depth": _DEPTH,
    "eta": 0.12,
    "max_bin": 64,
    "min_child_weight": 10,
    "colsample_bynode": 0.5,
    "base_score": 0,
    "nthread": 1,
    "seed": 0,
}
_INNER_NODES = 2**_DEPTH - 1

Example = tuple[int, Hints, np.ndarray]


def examples_of(workloads: list[logs.Workload]) -> list[Example]:
    """The fold, hints and seconds of each workload that has a prior, and enough trials."""
    random, found = np.random.default_rng(0), []
    for workload in workloads:
        rows = random.permutation(np.flatnonzero(np.isfinite(workload.seconds)))
        rows = rows[:_CONFIGS_A_WORKLOAD]
        if len(rows) >= FEWEST_CONFIGS and (hints := workload.hints(rows)).has_prior:
            found.append((fold_of(workload.template.key), hints, workload.seconds[rows]))
    return found


def complete_tree(tree: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One of XGBoost's trees as the prior holds it. An early leaf is repeated to full depth."""
    nodes, features, thresholds = [tree], [], []
    for place in range(_INNER_NODES):
        node = nodes[place]
        features.append(int(node.get("split", "f0")[1:]))
        thresholds.append(node.get("split_condition", 0))
        nodes += node.get("children", [node, node])
    leaves = [node["leaf"] for node in nodes[_INNER_NODES:]]
    return np.uint8(features), np.float32(thresholds), np.float32(leaves)


def missed_by(expected: np.ndarray, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far off one task's expected speeds were, and how much each trial counts.

    What all its configs share says nothing of another task, and is taken out.
    """
    speeds = np.log(seconds.min() / seconds)
    missed, weights = speeds - expected, np.exp(speeds)
    return missed - np.average(missed, weights=weights), weights


def forest(examples: list[Example], features: list[str]) -> xgboost.Booster:
    rows = np.concatenate([prior.inputs(hints, features) for _, hints, _ in examples])
    missed, weights = np.hstack([missed_by(hints.speed, times) for _, hints, times in examples])
    # A tuner's picks crowd around the best, so the slow configs count for more than in a search.
    data = xgboost.DMatrix(rows, label=missed, weight=np.sqrt(weights), nthread=1)
    return xgboost.train(_PARAMETERS, data, _TREES)


def _prior(examples: dict[str, list[Example]]) -> prior.Prior:
    derived = {name for own in examples.values() for _, hints, _ in own for name in hints.derived}
    features = sorted({*derived, "speed"})
    members = [(name, fold) for name in examples for fold in range(FOLDS)]
    forests = []
    for name, fold in members:
        if not (taught := [example for example in examples[name] if example[0] != fold]):
            raise SystemExit(f"The logs of {name} have too few layers.")
        dump = forest(taught, features).get_dump(dump_format="json")
        forests.append([*zip(*(complete_tree(json.loads(tree)) for tree in dump), strict=True)])
    columns = [features, *zip(*members, strict=True), *zip(*forests, strict=True)]
    return prior.Prior(*map(np.array, columns))


def train(devices: dict[str, list[logs.Workload]]) -> prior.Prior:
    return _prior({device: examples_of(workloads) for device, workloads in devices.items()})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", nargs="+", action="append", required=True, metavar="NAME FILE")
    parser.add_argument("--leave-out", metavar="REGEX", help="lines to pass over")
    parser.add_argument("--folder", type=Path, default=logs.FOLDER)
    options = parser.parse_args()
    devices = {
        name.lower(): [
            w for file in files for w in logs.read(Path(file), options.folder, options.leave_out)
        ]
        for name, *files in options.device
    }
    np.savez_compressed(prior.FILE, **vars(train(devices)))
    print(f"Wrote {prior.FILE}, {prior.FILE.stat().st_size:,} bytes.")


if __name__ == "__main__":
    main()
