"""Follows each tensor's layout through a model, by the rules of Relay's AlterOpLayout.

Gives the JSON of a `tunehub_core.layouts.graph.Graph`, with the layers that it numbers.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import tvm
from tvm import relay
from tvm.topi.nn.utils import get_pad_tuple

from tunehub_engines.protocol import Json

_INPUT, _OUTPUT = 0, 1
# These have a layout rule, but it seldom lets blocks through.
_OPAQUE = ("reshape", "transpose", "nn.conv", "qnn.conv")


def _sizes(values: Any) -> list[int]:
    return [int(value) for value in values]


def _is_image(node: Any) -> bool:
    kind = node.checked_type
    return isinstance(kind, relay.TensorType) and len(kind.shape) == 4


class _Walk:
    def __init__(self) -> None:
        self.layers: list[Json] = []
        self.calls: Counter[int] = Counter()
        self.tensors: dict[Any, Json] = {}
        self.joins: list[Json] = []
        self._source: dict[Any, int | None] = {}
        """The layer whose output block an expression has."""

    def _tensor(self, node: Any) -> Json:
        kind, source = node.checked_type, self._source.get(node)
        return {"shape": _sizes(kind.shape), "dtype": kind.dtype, "source": source, "readers": []}

    def read(self, node: Any, layer: int | None, side: int = _OUTPUT) -> None:
        """Note that it is needed in the block of a layer's side, or with None in NCHW."""
        if isinstance(node, relay.Tuple):
            for field in node.fields:
                self.read(field, layer, side)
        elif _is_image(node) and not isinstance(node, relay.Constant):
            if side == _OUTPUT and self._source.get(node) == layer:
                return
            if node not in self.tensors:
                self.tensors[node] = self._tensor(node)
            self.tensors[node]["readers"].append(None if layer is None else [layer, side])

    def _convolution(self, call: Any) -> int:
        data, weight = (_sizes(argument.checked_type.shape) for argument in call.args)
        layer = {
            "input": data,
            "weight": weight,
            "stride": _sizes(call.attrs.strides),
            "padding": _sizes(get_pad_tuple(_sizes(call.attrs.padding), weight[2:])),
            "dilation": _sizes(call.attrs.dilation),
        }
        if layer not in self.layers:
            self.layers.append(layer)
        number = self.layers.index(layer)
        self.calls[number] += 1
        self.read(call.args[0], number, _INPUT)
        return number

    def _concatenation(self, call: Any) -> int | None:
        parts = list(call.args[0].fields)
        first, *others = [self._source.get(part) for part in parts]
        if first is None or None in others:
            self.read(call.args[0], None)
            return None
        joined = {"readers": [[first, _OUTPUT]], "joined_channels": int(call.checked_type.shape[1])}
        self.joins += [{**self._tensor(p), **joined} for p in parts if self._source[p] != first]
        return first

    def _call(self, call: Any) -> int | None:
        name = call.op.name if isinstance(call.op, tvm.ir.Op) else ""
        if name == "nn.conv2d" and call.attrs.data_layout == "NCHW":
            return self._convolution(call)
        if name == "concatenate" and _is_image(call) and isinstance(call.args[0], relay.Tuple):
            return self._concatenation(call)
        images = [argument for argument in call.args if _is_image(argument)]
        has_rule = name and call.op.get_attr("FInferCorrectLayout") and not name.startswith(_OPAQUE)
        keeps_layout = has_rule and images and (_is_image(call) or name == "split")
        # The first operand decides, and the others are converted to its layout.
        source = self._source.get(images[0]) if keeps_layout else None
        for argument in call.args:
            self.read(argument, source)
        return source

    def visit(self, node: Any) -> None:
        if isinstance(node, relay.Call):
            self._source[node] = self._call(node)
        elif isinstance(node, relay.TupleGetItem):
            whole = node.tuple_value
            made_by = whole.fields[node.index] if isinstance(whole, relay.Tuple) else whole
            self._source[node] = self._source.get(made_by)


def read(module: Any) -> Json:
    """`module` is as AlterOpLayout gets it."""
    body, walk = relay.transform.InferType()(module)["main"].body, _Walk()
    relay.analysis.post_order_visit(body, walk.visit)
    walk.read(body, None)
    graph = {"calls": dict(walk.calls), "tensors": [*walk.tensors.values(), *walk.joins]}
    return {"layers": walk.layers, "graph": graph}
