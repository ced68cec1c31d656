"""Reads an ONNX model into Relax, and compares two builds of it."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np
import tvm

from tunehub_engines import comparison, model_race, onnx_files, onnx_runtime, reference
from tunehub_engines.protocol import Json, Setup
from tunehub_engines.runners.offsets import on_device

ONLY_IN_AUTOTVM = {
    *("Bernoulli", "Celu", "ConvInteger", "DFT", "GRU", "LSTM", "RNN", "ReverseSequence"),
    *("QAttention", "QGemm", "QLinearAdd", "QLinearAveragePool", "QLinearConcat", "QLinearConv"),
    *("QLinearGlobalAveragePool", "QLinearLeakyRelu", "QLinearMatMul", "QLinearMul"),
    *("QLinearSigmoid", "QLinearSoftmax", "RandomNormal", "RandomNormalLike", "RandomUniform"),
    *("RandomUniformLike", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"),
}
"""ONNX operators that Relay imports and Relax does not."""


def read(model: Any, shapes: Json) -> Any:
    from tvm.relax.frontend.onnx import onnx_frontend  # it needs onnx, as `parse` has said

    known = {*onnx_frontend._get_convert_map(), "Constant", "If"}
    onnx_files.check_operators(model, known, "autotvm", ONLY_IN_AUTOTVM)
    return onnx_frontend.from_onnx(model, shape_dict=shapes)


def _arrays(result: Any) -> list[reference.Array]:
    if hasattr(result, "numpy"):
        return [result.numpy()]
    if isinstance(result, (int, float)):
        return [np.array(result)]
    return [array for part in result for array in _arrays(part)]


def compare(
    setup: Setup,
    path: str,
    machines: list[Any],
    parameters: list[Any],
    half: bool,
    start: Callable[[Any], Any],
) -> Json:
    """The outputs and times of the untuned and the tuned virtual machine, as a check has them.

    `half` says whether the model computes in 16-bit floats. `start` gives a tuned machine for a
    changed model, with which the first node that differs from ONNX Runtime is found.
    """
    device, random = tvm.device(setup.kind, setup.index), np.random.default_rng(0)
    values = [
        reference.harmless_values(random, tuple(map(int, v.ty.shape)), str(v.ty.dtype))
        for v in parameters
    ]
    inputs = [on_device(array, device) for array in values]
    untuned, tuned = (_arrays(machine["main"](*inputs)) for machine in machines)
    tolerance = comparison.tolerance_for(onnx_files.is_quantized(onnx_files.parse(path)), half)

    def run(variant: Any, further: dict[str, reference.Array]) -> list[reference.Array]:
        more = [on_device(array, device) for array in further.values()]
        return _arrays(start(variant)["main"](*inputs, *more))

    timers = [m.time_evaluator("main", device, 1, 1, model_race.turn_ms(setup)) for m in machines]
    return {
        # A record chooses a kernel, and never changes a layout.
        "layout_changes": 0,
        "untuned_layout_changes": 0,
        **comparison.outputs(untuned, tuned, tolerance),
        **model_race.race(setup, *(functools.partial(timer, *inputs) for timer in timers)),
        **onnx_runtime.agreement(path, values, tuned, half, run),
    }
