"""A kernel's inputs. A transpose, slice or broadcast before a kernel becomes a view, not a copy."""

from __future__ import annotations

from typing import Container

from tvm import relax, tirx

from ..kernels.code import Code
from ..kernels.memory import Argument
from ..kernels.sizes import is_fixed, same
from ..kernels.tensor import Tensor
from .calls import Expr, are_floats, name_of, order_of, shape_of
from .rewriting import Block


def is_view(block: Block, call: Expr) -> bool:
    name = name_of(call)
    if name not in ("permute_dims", "broadcast_to", "strided_slice"):
        return False
    if not are_floats(call, call.args[0]) or call.ty.ndim == 0:
        return False
    return name != "strided_slice" or _slices(block, call) is not None


def _slices(block: Block, call: Expr) -> list[tuple[int, range]] | None:
    """Each sliced axis, and the places on it. None unless all are plain numbers."""
    lists = [block.definition(argument) for argument in call.args[1:]]
    if not all(isinstance(each, relax.Tuple) for each in lists):
        return None
    if not all(isinstance(value, tirx.IntImm) for each in lists for value in each.fields):
        return None
    before, after, found = shape_of(call.args[0]), shape_of(call), []
    for axis, *bounds in zip(*([value.value for value in each.fields] for each in lists)):
        if not is_fixed(before[axis]):
            return None
        places = range(before[axis])[slice(*bounds)]
        if not same(len(places), after[axis]):  # TVM reads bounds past the ends in its own way.
            return None
        found.append((axis % len(before), places))
    return found


class Operands:
    def __init__(self, block: Block, code: Code, stored: Container[Expr]) -> None:
        """The variables in `stored` are written by other kernels, and are read as they are."""
        self._block, self._code, self._stored = block, code, stored
        self._tensors: dict[Expr, Tensor] = {}

    def tensor(self, value: Expr) -> Tensor:
        call = self._block.definition(value)
        if value not in self._stored and is_view(self._block, call):
            return self.view(call)
        return self.whole(value)

    def in_vectors(self, value: Expr) -> Tensor:
        """For a kernel that loads each vector several times, which would be slow to gather."""
        call = self._block.definition(value)
        if name_of(call) == "permute_dims" and order_of(call)[-1] != call.ty.ndim - 1:
            return self.whole(value)
        return self.tensor(value)

    def whole(self, value: Expr) -> Tensor:
        if value not in self._tensors:
            shape = shape_of(value)
            memory = self._code.input(Argument(shape, value, self._block.constant(value)))
            self._tensors[value] = Tensor.whole(memory, shape)
        return self._tensors[value]

    def view(self, call: Expr) -> Tensor:
        tensor, name = self.tensor(call.args[0]), name_of(call)
        if name == "permute_dims":
            return tensor.permute(order_of(call))
        if name == "broadcast_to":
            return tensor.broadcast(shape_of(call))
        for axis, places in _slices(self._block, call) or []:
            tensor = tensor.slice(axis, places.start, len(places), places.step)
        return tensor
