"""Guesses which layers meet, from their shapes and the order in which a build named them.

A build names each layer once, after those that feed it. Where in doubt, layers are taken to meet:
blocks that agree needlessly cost a little speed, and a conversion that was overlooked costs more.
"""

from collections import defaultdict

from tunehub_core.layouts.blocks import Shape, output_shape
from tunehub_core.layouts.graph import INPUT, OUTPUT, Graph, Side, Tensor
from tunehub_core.operators.conv2d import Conv2d

# How many layers away in the order a tensor's maker or reader may be.
_REACH = 24


class _Guess:
    def __init__(self, layers: list[Conv2d]) -> None:
        self._layers, self._outputs = layers, [output_shape(layer) for layer in layers]
        self._reading: dict[Shape, list[int]] = defaultdict(list)
        self._making: dict[Shape, list[int]] = defaultdict(list)
        for number, layer in enumerate(layers):
            self._reading[layer.input].append(number)
            self._making[self._outputs[number]].append(number)
        self._unread = {
            n for n, shape in enumerate(self._outputs) if max([n, *self._reading[shape]]) == n
        }
        self._tensors: list[Tensor] = []

    def _readers(self, shape: Shape, near: int) -> list[Side | None]:
        """Earlier layers too, as the model may run them again."""
        return [Side(n, INPUT) for n in self._reading[shape] if abs(n - near) <= _REACH]

    def _add_output(self, number: int) -> None:
        shape = self._outputs[number]
        readers = self._readers(shape, number)
        first = next(n for n in self._making[shape] if number - n <= _REACH)
        if first != number:
            readers.append(Side(first, OUTPUT))  # as in a residual addition
        if not readers and number in self._unread:
            readers.append(None)
        dtype = self._layers[number].out_dtype
        self._tensors.append(Tensor(shape=shape, dtype=dtype, source=number, readers=readers))

    def _concatenated(self, channels: int, earlier: list[int]) -> list[int]:
        """Outputs of one size that add up to so many channels, if the last layer's is one."""
        last, parts = self._outputs[earlier[0]], []
        if earlier[0] not in self._unread or last[1] >= channels:
            return []
        alike = [n for n in earlier if self._outputs[n][2:] == last[2:]]
        for number in sorted(alike, key=lambda n: n not in self._unread):
            if self._outputs[number][1] <= channels:
                parts.append(number)
                channels -= self._outputs[number][1]
        # What is left may come from further calls of the last layer.
        return sorted(parts) if channels % last[1] == 0 else []

    def _add_input(self, number: int) -> None:
        """For the first layer that reads a shape: what makes it, if no earlier layer does."""
        shape, dtype = self._layers[number].input, self._layers[number].dtype
        earlier = [*range(number - 1, max(number - _REACH, 0) - 1, -1)]
        parts = self._concatenated(shape[1], earlier) if earlier else []
        if not parts and any(self._outputs[n] == shape for n in earlier):
            return
        pooled = [n for n in earlier if self._outputs[n][:2] == shape[:2]][:1]
        source = next(iter(parts or pooled), None)
        self._unread.difference_update(parts or pooled)
        readers = self._readers(shape, number)
        self._tensors.append(Tensor(shape=shape, dtype=dtype, source=source, readers=readers))
        self._tensors += [
            Tensor(
                shape=self._outputs[part],
                dtype=dtype,
                source=part,
                readers=[Side(parts[0], OUTPUT)],
                joined_channels=shape[1],
            )
            for part in parts[1:]
        ]

    def tensors(self) -> list[Tensor]:
        for number, layer in enumerate(self._layers):
            if self._reading[layer.input][0] == number:
                self._add_input(number)
        for number in range(len(self._layers)):
            self._add_output(number)
        return self._tensors


def guess_graph(layers: list[Conv2d]) -> Graph:
    """Of the layers that meet another, numbered by their positions."""
    tensors = _Guess(layers).tensors()
    meeting = {
        layer
        for tensor in tensors
        for reader in tensor.readers
        if reader and tensor.source not in (None, reader.layer)
        for layer in (tensor.source, reader.layer)
        if layer is not None
    }
    graph = Graph(calls=dict.fromkeys(sorted(meeting), 1), tensors=tensors)
    return graph.renumbered({layer: layer for layer in meeting})
