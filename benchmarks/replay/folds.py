"""Keeps a prior from being scored on a layer or a device that it was trained on."""

import zlib
from typing import Any

from tunehub_core.operators.keys import tensors_of
from tunehub_worker.search.prior import Prior

FOLDS = 3


def fold_of(key: list[Any]) -> int:
    """By the sizes of the weights alone, so a layer stays in its fold at any batch or padding."""
    weights, _ = tensors_of(key)[:2][-1]
    sizes = weights[-2:] if key[0].startswith("batch_matmul") else weights
    return zlib.crc32(repr(sorted(sizes)).encode()) % FOLDS


def not_having_seen(prior: Prior, key: list[Any], device: str) -> Prior:
    """The forests that know neither this layer nor a device whose name is in `device`."""
    kept = prior.folds_left_out == fold_of(key)
    kept &= [name not in device.lower() for name in prior.devices]
    arrays = {name: array[kept] for name, array in vars(prior).items() if name != "features"}
    return Prior(prior.features, **arrays)
