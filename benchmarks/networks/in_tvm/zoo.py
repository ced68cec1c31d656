"""Writes a network with random weights as ONNX: zoo.py NAME FILE."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


@dataclass
class Value:
    name: str
    width: int


class Network:
    def __init__(self, *shape: int) -> None:
        self.shape, self._random = shape, np.random.default_rng(1)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def constant(self, array: Any) -> str:
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)

    def weight(self, *shape: int, spread: float = 0.1) -> str:
        return self.constant(self._random.normal(0, spread, shape).astype("float32"))

    def node(self, kind: str, x: Value, *others: str, width: int = 0, **options: Any) -> Value:
        name = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, [x.name, *others], [name], **options))
        return Value(name, width or x.width)

    def conv(self, x: Value, width: int, size: int, stride: int = 1, groups: int = 1) -> Value:
        depth = x.width // groups
        kernel = self.weight(width, depth, size, size, spread=1.2 / size / depth**0.5)
        window = {"kernel_shape": [size, size], "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.node("Conv", x, kernel, self.weight(width), width=width, group=groups, **window)

    def unit(self, x: Value, width: int, size: int, stride: int = 1, groups: int = 1) -> Value:
        return self.node("Relu", self.conv(x, width, size, stride, groups))

    def pool(self, x: Value, stride: int = 2) -> Value:
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[stride] * 2, pads=[1] * 4)

    def linear(self, x: Value, width: int) -> Value:
        matrix = self.weight(x.width, width, spread=x.width**-0.5)
        return self.node("Add", self.node("MatMul", x, matrix, width=width), self.weight(width))

    def reshaped(self, x: Value, *shape: int) -> Value:
        return self.node("Reshape", x, self.constant(np.array(shape, "int64")))

    def head(self, x: Value) -> Value:
        return self.linear(self.node("Flatten", self.node("GlobalAveragePool", x)), 1000)

    def model(self, output: Value) -> Any:
        ends = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
            for name, shape in (("data", self.shape), (output.name, None))
        ]
        graph = helper.make_graph(self._nodes, "network", *ends, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return onnx.shape_inference.infer_shapes(model)


def resnet18() -> Any:
    net = Network(1, 3, 224, 224)
    x = net.pool(net.unit(Value("data", 3), 64, 7, 2))
    for block in range(8):
        width, stride = 64 << block // 2, 2 if block in (2, 4, 6) else 1
        y = net.conv(net.unit(x, width, 3, stride), width, 3)
        shortcut = net.conv(x, width, 1, 2) if stride == 2 else x
        x = net.node("Relu", net.node("Add", y, shortcut.name))
    return net.model(net.head(x))


def mobilenet_v2() -> Any:
    net = Network(1, 3, 224, 224)
    x = net.unit(net.unit(Value("data", 3), 32, 3, 2), 32, 3, groups=32)
    x = net.conv(x, 16, 1)
    for width in [24] * 2 + [32] * 3 + [64] * 4 + [96] * 3 + [160] * 3 + [320]:
        stride = 2 if width != x.width and width not in (96, 320) else 1
        y = net.unit(x, 6 * x.width, 1)
        y = net.conv(net.unit(y, y.width, 3, stride, y.width), width, 1)
        x = net.node("Add", x, y.name) if width == x.width else y
    return net.model(net.head(net.unit(x, 1280, 1)))


def encoder() -> Any:
    net, x = Network(1, 128, 384), Value("data", 384)

    def heads(*order: int) -> Value:
        return net.node("Transpose", net.reshaped(net.linear(x, 384), 1, 128, 12, 32), perm=order)

    def add_and_normalize(y: Value) -> Value:
        scale = net.constant(np.ones(384, "float32"))
        return net.node("LayerNormalization", net.node("Add", x, y.name), scale, net.weight(384))

    for _ in range(2):
        scores = net.node("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1).name)
        y = net.node("MatMul", net.node("Softmax", scores, axis=-1), heads(0, 2, 1, 3).name)
        y = net.reshaped(net.node("Transpose", y, perm=[0, 2, 1, 3]), 1, 128, 384)
        x = add_and_normalize(net.linear(y, 384))
        x = add_and_normalize(net.linear(net.node("Relu", net.linear(x, 1536)), 384))
    return net.model(x)


def branches() -> Any:
    """Concatenated branches, depthwise layers, and widths that 16 does not always divide."""
    net = Network(1, 3, 160, 160)
    x = net.pool(net.unit(Value("data", 3), 40, 3, 2))
    for width in (48, 96):
        narrow = net.unit(x, 56, 1)
        separable = net.unit(net.unit(narrow, 56, 5, groups=56), 2 * width, 1)
        parts = [net.unit(x, width, 1), separable, net.unit(net.pool(x, 1), 32, 1)]
        others, total = [part.name for part in parts[1:]], sum(part.width for part in parts)
        x = net.node("Concat", parts[0], *others, width=total, axis=1)
        y = net.conv(net.unit(x, total, 3, groups=total), total, 1)
        x = net.pool(net.node("Add", x, y.name))
    return net.model(net.head(net.unit(x, 192, 3)))


if __name__ == "__main__":
    onnx.save(globals()[sys.argv[1].replace("-", "_")](), sys.argv[2])
