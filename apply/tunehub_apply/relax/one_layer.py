"""A module of one workload, to time or check its kernel by itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm import relax

from ..kernels import canonical
from ..kernels.workloads import CONVOLUTIONS, Workload


def channels_last(workload: Workload, array: Any) -> Any:
    """An input of the canonical workload, as `one_layer` takes it."""
    moved = np.moveaxis(array, 1, -1) if workload["op"] in CONVOLUTIONS else array
    return np.ascontiguousarray(moved)


def channels_first(workload: Workload, array: Any) -> Any:
    """An output of `one_layer`, as the canonical workload gives it."""
    return np.moveaxis(array, -1, 1) if workload["op"] in CONVOLUTIONS else array


def one_layer(workload: Workload, weight: Any = None, bias: Any = None, relu: bool = True) -> Any:
    """`main(data)` computes the canonical workload, adds the bias if given, and applies the ReLU.

    `weight` and `bias` are NumPy arrays. Without `weight` it is `main(data, weight)`, as suits a
    batch_matmul. Either way the weight has the canonical workload's shape.
    """
    workload = canonical(workload)
    batch, *rest = workload["input"]
    if workload["op"] in CONVOLUTIONS:
        rest = [*rest[1:], rest[0]]
    parameters = [relax.Var("data", relax.TensorType([batch, *rest], "float32"))]
    if weight is None:
        parameters.append(relax.Var("weight", relax.TensorType(workload["weight"], "float32")))
    builder = relax.BlockBuilder()
    with builder.function("main", parameters):
        with builder.dataflow():
            right = parameters[1] if weight is None else relax.const(weight, "float32")
            value = _operator(workload, parameters[0], right)
            if bias is not None:
                value = relax.op.add(value, relax.const(np.ravel(bias), "float32"))
            output = builder.emit_output(relax.op.nn.relu(value) if relu else value)
        builder.emit_func_output(output)
    return builder.get()


def _operator(workload: Workload, data: Any, weight: Any) -> Any:
    if workload["op"] not in CONVOLUTIONS:
        order = [1, 0] if workload["op"] == "dense" else [0, 2, 1]
        return relax.op.matmul(data, relax.op.permute_dims(weight, order))
    names = ("padding", "dilation", "groups", "output_padding")
    attributes = {name: workload[name] for name in names if name in workload}
    layout = "NWC" if workload["op"] == "conv1d" else "NHWC"
    convolve = getattr(relax.op.nn, workload["op"])
    return convolve(data, weight, workload["stride"], data_layout=layout, **attributes)
