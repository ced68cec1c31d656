"""Rules that compute 8-bit products in floats, for targets where TVM's own kernels are of no use.

The sums are the same whole numbers, as each gets a float type that is wide enough to hold it.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from tunehub_engines.autotvm.onnx_rules import Rule
from tunehub_engines.onnx_graph import Graph, Node, attribute, attributes, given
from tunehub_engines.onnx_quantization import FACTORS

_WHOLE_IN_FLOAT32 = 2**24
# How far a byte can be from its zero point.
_BYTE = 255
_EACH_FILTER = [-1, 1, 1, 1]


def _largest_sum(graph: Graph, node: Node) -> float:
    """A bound on the product's sums and every part of them, whatever the model's inputs are."""
    weight = graph.value(node.input[1])
    zero = graph.value(node.input[3]) if given(node, 3) else np.zeros(())
    if weight is None or zero is None:
        shape = graph.shape(node.input[1]) or [None]
        summed = shape[1:] if node.op_type == "ConvInteger" else shape[-2:][:1]
        return float(_BYTE**2 * np.prod([size or np.inf for size in summed or [None]]))
    if node.op_type == "ConvInteger":
        weight = weight.reshape(len(weight), -1).T
    weight = weight.astype("int16") - zero.astype("int16")
    sides = (np.maximum(side, 0).sum(axis=max(weight.ndim - 2, 0)) for side in (weight, -weight))
    return float(_BYTE * max(side.max(initial=0) for side in sides))


def _integer_product(graph: Graph, node: Node) -> None:
    fits = _largest_sum(graph, node) <= _WHOLE_IN_FLOAT32
    kind, factors = node.op_type.replace("Integer", ""), []
    floats = TensorProto.FLOAT if fits else TensorProto.DOUBLE
    for place in (0, 1):
        factor = graph.add("Cast", node.input[place], to=floats)
        if given(node, place + 2):
            zero = graph.add("Cast", node.input[place + 2], to=floats)
            # A vector has one for each filter, or for each row of the first matrix.
            if (kind, place) == ("Conv", 1):
                rank = len(graph.shape(node.input[1]) or _EACH_FILTER)
                zero = graph.add("Reshape", zero, graph.constant([-1] + [1] * (rank - 1)))
            elif place == 0 and graph.is_vector(node.input[2]):
                zero = graph.add("Reshape", zero, graph.constant([-1, 1]))
            factor = graph.add("Sub", factor, zero)
        factors.append(factor)
    graph.replace(node, "Cast", graph.add(kind, *factors, **attributes(node)), to=TensorProto.INT32)


def _requantize(graph: Graph, node: Node, sums: str, scale: str, first: int) -> None:
    """`first` is the place of the output's scale, which its zero point follows."""
    steps = graph.add("Div", scale, node.input[first])
    values = graph.add("Mul", graph.add("Cast", sums, to=TensorProto.FLOAT), steps)
    one = graph.constant(1, "float32")
    graph.replace(node, "QuantizeLinear", values, one, node.input[first + 1])


def _sums(graph: Graph, node: Node, kind: str, *factors: str, **values: object) -> tuple[str, str]:
    """A quantized product's whole sums, which the next pass puts in floats, and their scale."""
    sums = graph.add(kind, *factors, node.input[2], node.input[5], **values)
    return sums, graph.add("Mul", node.input[1], node.input[4])


def _quantized_conv(graph: Graph, node: Node) -> None:
    sums, scale = _sums(
        graph, node, "ConvInteger", node.input[0], node.input[3], **attributes(node)
    )
    shape = graph.constant(_EACH_FILTER[: len(graph.shape(node.input[3]) or _EACH_FILTER) - 1])
    if bias := given(node, 8):
        sums = graph.add("Add", sums, graph.add("Reshape", bias, shape))
    _requantize(graph, node, sums, graph.add("Reshape", scale, shape), first=6)


def _quantized_matmul(graph: Graph, node: Node) -> None:
    sums, scale = _sums(graph, node, "MatMulInteger", node.input[0], node.input[3])
    _requantize(graph, node, sums, scale, first=6)


def _quantized_gemm(graph: Graph, node: Node) -> None:
    factors = [
        graph.add("Transpose", name, perm=[1, 0]) if attribute(node, flag) else name
        for name, flag in ((node.input[0], "transA"), (node.input[3], "transB"))
    ]
    sums, scale = _sums(graph, node, "MatMulInteger", *factors)
    if bias := given(node, 6):
        sums = graph.add("Add", sums, bias)
    scale = graph.add("Mul", scale, graph.constant(attribute(node, "alpha", 1), "float32"))
    if given(node, 7):
        _requantize(graph, node, sums, scale, first=7)
    else:
        graph.replace(node, "Mul", graph.add("Cast", sums, to=TensorProto.FLOAT), scale)


RULES: dict[str, Rule] = {
    "ConvInteger": _integer_product,
    "MatMulInteger": _integer_product,
    "QGemm": _quantized_gemm,
    "QLinearConv": _quantized_conv,
    "QLinearMatMul": _quantized_matmul,
}


def fails_to_import(graph: Graph, node: Node) -> bool:
    """On x86 TVM moves unsigned weights into int8, and can move only a single zero point."""
    zero = given(node, FACTORS[node.op_type][1][1])
    # TVM takes a MatMulInteger only with its weights in the type of its data.
    moved = node.input[0] if node.op_type == "MatMulInteger" else zero
    return graph.is_vector(zero) and graph.element(moved) != TensorProto.INT8
