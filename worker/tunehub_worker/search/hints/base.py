"""What all hints share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunehub_core.operators.keys import tensors_of
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Values

Sizes = dict[str, Values]


@dataclass(frozen=True)
class Hints:
    speed: Values
    """The logarithm of the share of peak speed that a config might reach."""
    viable: NDArray[np.bool_]
    """False where it would exceed the device or take too long to compile."""
    derived: dict[str, Values]
    """Further features for the cost model."""
    has_prior: bool = False
    """Whether the prior was trained on features like `derived`."""


Rule = Callable[[Sizes, list[Any], Hardware], Hints]
"""Takes the knobs' values, the template's key and the hardware."""


def element_bytes(key: list[Any]) -> int:
    tensors = tensors_of(key)
    bits = re.search(r"\d+", tensors[0][1]) if tensors else None
    return max(int(bits[0]) // 8, 1) if bits else 4
