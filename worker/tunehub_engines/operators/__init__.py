"""Each operator as Relay has it, as Relax has it, and in NumPy.

The two engines have different TVMs, so only the form that needs TVM imports it.
"""

from __future__ import annotations

from tunehub_engines.operators import batch_matmul, conv1d, conv2d, conv2d_transpose, conv3d, dense
from tunehub_engines.operators.base import Product
from tunehub_engines.protocol import Json

_REGISTRY: dict[str, type[Product]] = {
    "batch_matmul": batch_matmul.BatchMatmul,
    "conv1d": conv1d.Conv1d,
    "conv2d": conv2d.Conv2d,
    "conv2d_transpose": conv2d_transpose.Conv2dTranspose,
    "conv3d": conv3d.Conv3d,
    "dense": dense.Dense,
}


def forms_of(operator: Json) -> Product:
    return _REGISTRY[operator["op"]](operator)
