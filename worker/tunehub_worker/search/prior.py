"""What the hints miss of a tiled GPU kernel, as learnt from trials beforehand. It needs no XGBoost.

`python -m benchmarks.replay.train` makes the file. Its trials are
from the artifacts in microsoft/nnfusion: MIT licence, Copyright (c) Microsoft Corporation.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tunehub_worker.search.hints import Hints
from tunehub_worker.search.space import Values

FILE = Path(__file__).with_name("gpu_prior.npz")


@dataclass(frozen=True)
class Prior:
    """The mean of several forests. Each has seen one device, and all folds of layers but one.

    A tree is complete, with the children of node n at 2n + 1 and 2n + 2.
    """

    features: NDArray[np.str_]
    devices: NDArray[np.str_]
    folds_left_out: NDArray[np.int64]
    split_features: NDArray[np.uint8]
    """By forest, tree and node, as are the next two."""
    thresholds: NDArray[np.float32]
    leaves: NDArray[np.float32]

    def missed(self, hints: Hints) -> Values:
        """What to add to each config's hinted speed."""
        if not len(self.devices):
            return np.zeros_like(hints.speed)
        rows = inputs(hints, self.features.tolist())
        forests = zip(self.split_features, self.thresholds, self.leaves, strict=True)
        return np.asarray(np.mean([_walk(rows, *forest) for forest in forests], axis=0), np.float64)


def inputs(hints: Hints, features: list[str]) -> NDArray[np.float32]:
    """A row for each config. A template without a knob has 0 for it."""
    columns, absent = hints.derived | {"speed": hints.speed}, np.zeros_like(hints.speed)
    return np.column_stack([columns.get(name, absent) for name in features]).astype(np.float32)


def _walk(
    rows: NDArray[np.float32],
    features: NDArray[np.uint8],
    thresholds: NDArray[np.float32],
    leaves: NDArray[np.float32],
) -> Values:
    trees, inner_nodes = np.arange(len(features)), features.shape[1]
    nodes = np.zeros((len(rows), len(trees)), np.int64)
    for _ in range(inner_nodes.bit_length()):
        values = np.take_along_axis(rows, features[trees, nodes], axis=1)
        nodes = 2 * nodes + 1 + (values >= thresholds[trees, nodes])
    return np.asarray(leaves[trees, nodes - inner_nodes].sum(axis=1))


@cache
def shipped() -> Prior:
    with np.load(FILE) as arrays:
        return Prior(**arrays)
