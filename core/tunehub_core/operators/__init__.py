"""Operators: what is to be computed, in one normal form and apart from any template.

To add one, write a module like `dense.py`, and name its class in `ByShape`. Its JSON is the
identity of its tasks in a store, so its fields and their normal form must never change.
"""

from typing import Annotated, get_args

from pydantic import Field

from tunehub_core.operators.base import DType
from tunehub_core.operators.batch_matmul import BatchMatmul
from tunehub_core.operators.conv1d import Conv1d
from tunehub_core.operators.conv2d import Conv2d
from tunehub_core.operators.conv2d_transpose import Conv2dTranspose
from tunehub_core.operators.conv3d import Conv3d
from tunehub_core.operators.dense import Dense
from tunehub_core.operators.opaque import Kernel, TemplateCall

__all__ = ["BatchMatmul", "Conv2d", "DType", "Dense", "Kernel", "TemplateCall"]

ByShape = Conv2d | Dense | BatchMatmul | Conv2dTranspose | Conv1d | Conv3d
Operator = Annotated[ByShape | TemplateCall, Field(discriminator="op")]
Tunable = Annotated[ByShape | TemplateCall | Kernel, Field(discriminator="op")]

REGISTRY: dict[str, type[ByShape]] = {op.model_fields["op"].default: op for op in get_args(ByShape)}
