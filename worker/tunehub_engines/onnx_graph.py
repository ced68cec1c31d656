"""What a rewrite may ask of an ONNX graph, and how it makes new nodes."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tunehub_engines.reference import Array

Node = Any

# Shape inference reads axes, pads and sizes. Larger tensors are weights, which it need not copy.
_SMALL_TENSOR = 64


def attribute(node: Node, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def attributes(node: Node, *without: str) -> dict[str, Any]:
    return {a.name: helper.get_attribute_value(a) for a in node.attribute if a.name not in without}


def given(node: Node, position: int) -> str:
    """The name of an input, which is empty if the node leaves it out."""
    return str(node.input[position]) if position < len(node.input) else ""


class Graph:
    """Whatever it says holds for every size of the model's open dimensions."""

    def __init__(self, model: Any) -> None:
        self._model = model
        own = [entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
        self.opset: int = own[0] if own else 1
        self.nodes: list[Node] = []
        """The graph's nodes so far, as they will be after this pass."""
        self._weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self._sources = {name: node for node in model.graph.node for name in node.output}
        self._values: dict[str, Array | None] = {}
        names = (f"rewritten_{number}" for number in itertools.count())
        self._new_names = (name for name in names if name not in self._sources)

    @functools.cached_property
    def _types(self) -> dict[str, Any]:
        graph, describe = self._model.graph, helper.make_tensor_value_info
        inputs = {value.name: value for value in graph.input}
        inputs.update((t.name, describe(t.name, t.data_type, t.dims)) for t in graph.initializer)
        small = [t for t in graph.initializer if np.prod(t.dims) <= _SMALL_TENSOR]
        outline = helper.make_graph(
            graph.node, "", [*inputs.values()], graph.output, small, value_info=graph.value_info
        )
        model = helper.make_model(outline, opset_imports=self._model.opset_import)
        known = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        return {
            value.name: value.type for value in (*known.input, *known.value_info, *known.output)
        }

    def type(self, name: str) -> Any:
        return self._types.get(name, onnx.TypeProto())

    def element(self, name: str) -> int:
        return int(self.type(name).tensor_type.elem_type)

    def shape(self, name: str) -> list[int | None] | None:
        """None for an open dimension, and in place of the list if not even the rank is known."""
        tensor = self.type(name).tensor_type
        if not tensor.HasField("shape"):
            return None
        return [size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim]

    def is_vector(self, name: str) -> bool:
        shape = self.shape(name) or []
        return len(shape) == 1 and shape != [1]

    def value(self, name: str) -> Array | None:
        """What a tensor holds, unless that depends on the model's inputs."""
        if name not in self._values:
            self._values[name] = self._evaluate(name)
        return self._values[name]

    def _evaluate(self, name: str) -> Array | None:
        if name in self._weights:
            return numpy_helper.to_array(self._weights[name])
        if (node := self._sources.get(name)) is None:
            return None
        if (tensor := attribute(node, "value")) and node.op_type == "Constant":
            return numpy_helper.to_array(tensor)
        if node.op_type in ("Shape", "Size"):
            shape = self.shape(node.input[0])
            part = shape and shape[attribute(node, "start") : attribute(node, "end")]
            if part is None or None in part:
                return None
            sizes = np.array(part, "int64")
            return sizes if node.op_type == "Shape" else np.array(sizes.prod())
        inputs = {source: self.value(source) for source in node.input if source}
        if any(value is None for value in inputs.values()):
            return None
        from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

        try:
            return ReferenceEvaluator(node).run([name], inputs)[0]
        except (TypeError, ValueError, RuntimeError):  # not ONNX's own operator, or not valid yet
            return None

    def add(self, kind: str, /, *inputs: str, **values: Any) -> str:
        """Append a node, and give the name of its output."""
        self.nodes.append(helper.make_node(kind, inputs, [next(self._new_names)], **values))
        return str(self.nodes[-1].output[0])

    def constant(self, values: Any, dtype: Any = "int64") -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, dtype)))

    def replace(self, node: Node, kind: str, /, *inputs: str, **values: Any) -> None:
        """Append the node that gives the outputs of an old one."""
        self.nodes.append(helper.make_node(kind, inputs, node.output, node.name, **values))

    def commit(self) -> None:
        """Put the nodes so far in the place of the model's own."""
        nodes = onnx.GraphProto(node=self.nodes)
        del self._model.graph.node[:]
        self._model.graph.MergeFrom(nodes)
