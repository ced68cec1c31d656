"""Holds what TVM computes against ONNX Runtime, which reads the model as its user sent it."""

from __future__ import annotations

import os
from typing import Any, Callable, Sequence

import numpy as np

from tunehub_engines import comparison, onnx_files
from tunehub_engines.protocol import Json, cause_of
from tunehub_engines.reference import Array

RunInTvm = Callable[[Any], Sequence[Array]]
"""Builds an ONNX model untuned, and runs it on the check's inputs."""

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_FATAL_ONLY = 4
_CAUSE_CHARACTERS = 300


def _run(model: Any, inputs: Sequence[Array]) -> list[Array]:
    # Its official builds report to their maker unless this is set before they are loaded.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # type: ignore[import-not-found]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
    # So that each node is computed as it is written, and every tensor is there to be compared.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    names = [value.name for value in session.get_inputs()]
    return list(session.run(None, dict(zip(names, inputs))))


def _compare(expected: Sequence[Array], found: Sequence[Array], tolerance: float) -> Json:
    """None if not even the shapes agree. TVM gives some scalars as a vector of one."""
    if [np.shape(a) or (1,) for a in expected] != [np.shape(a) or (1,) for a in found]:
        return None
    return comparison.outputs(expected, found, tolerance)


def _computing_nodes(graph: Any) -> list[Any]:
    """Those whose results depend on the inputs' values. TVM folds the others away."""
    varying = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    found = []
    for node in graph.node:
        if varying.intersection(node.input) and node.op_type not in ("Shape", "Size"):
            varying.update(filter(None, node.output))
            if node.output[0] and "Sequence" not in node.op_type:
                found.append(node)
    return found


def _first_difference(model: Any, inputs: Sequence[Array], tolerance: float, run: RunInTvm) -> str:
    """Makes each node's result an output, so that one more build shows them all."""
    nodes = [(n.op_type, n.name, n.output[0]) for n in _computing_nodes(model.graph)]
    del model.graph.output[:]
    for _, _, tensor in nodes:
        model.graph.output.add().name = tensor
    try:
        pairs = zip(_run(model, inputs), run(model))
    except Exception as error:
        return f"The first node that differs was not found: {_cause(error)}"
    for (kind, name, tensor), (expected, found) in zip(nodes, pairs):
        figures = _compare([expected], [found], tolerance)
        if not figures or not figures["same_output"]:
            how = (
                f"by up to {figures['max_difference']:.3g}, in values up to "
                f"{figures['max_output']:.3g}"
                if figures
                else f"with shape {list(found.shape)} for {list(expected.shape)}"
            )
            return f"The first node that differs is {kind[:60]} {(name or tensor)[:200]!r}, {how}."
    return "No node differs when each is built untuned and by itself."


def _cause(error: Exception) -> str:
    return f"{cause_of(error)[:_CAUSE_CHARACTERS].rstrip('.')}."


def agreement(
    path: str, inputs: Sequence[Array], outputs: Sequence[Array], tolerance: float, run: RunInTvm
) -> Json:
    """The fields of a `ModelCheck` that say whether TVM's outputs are the model's."""
    model = onnx_files.parse(path)
    if any(node.op_type.startswith(_RANDOM) for node in model.graph.node):
        return {"onnxruntime_note": "The model draws random numbers."}
    try:
        expected = _run(model, inputs)
    except ImportError:
        missing = "Install onnxruntime beside the worker's TVM, or start it without --python."
        return {"onnxruntime_note": missing}
    except Exception as error:
        return {"onnxruntime_note": f"It cannot run the model: {_cause(error)}"}
    figures = _compare(expected, outputs, tolerance)
    same = bool(figures and figures["same_output"])
    return {
        "matches_onnxruntime": same,
        "onnxruntime_difference": figures and figures["max_difference"],
        "onnxruntime_note": None if same else _first_difference(model, inputs, tolerance, run),
    }
