"""Hands a group of operators to its kernel."""

from __future__ import annotations

import math

from tvm import tirx

from ..kernels.code import Code
from ..kernels.elementwise import write_elementwise
from ..kernels.formula import COMPUTED, Number, Result, Step, Term
from ..kernels.pooling import AveragePool, MaxPool
from ..kernels.reduction import Reduction
from ..kernels.sizes import Size, is_fixed
from ..kernels.tensor import Tensor
from ..kernels.workloads import Window
from .build import Build
from .calls import Expr, ints, inverse, name_of, order_of, shape_of
from .groups import REDUCTIONS, Group
from .layers import POOLS, weight_order, workload_of
from .operands import Operands

_POOLED_PIXELS = 4


def write_group(code: Code, group: Group, operands: Operands, output: Tensor, build: Build) -> str:
    """Returns a name for the function."""
    last, call = group.result, group.calls[group.result]
    if name_of(call) == "permute_dims":
        last, output = call.args[0], output.permute(inverse(order_of(call)))
    reduces = any(name_of(each) in REDUCTIONS for each in group.calls.values())
    shape = group.shape if reduces else list(output.shape)
    formula = _Formula(group, operands, shape, has_sums=reduces or group.layer is not None)
    if reduces:
        Reduction(formula.term(last), output.broadcast(shape), group.axes or []).write(code)
        return "reduction"
    if group.layer is None:
        write_elementwise(code, formula.term(last), output)
        return "elementwise"
    call = group.calls[group.layer]
    if name_of(call) != "matmul":
        output = _as_image(output)
    write = _write_pool if name_of(call) in POOLS else _write_layer
    return write(code, call, operands, Result(output, formula.term(last)), build)


def write_concat(code: Code, parts: list[Tensor], axis: int, output: Tensor) -> None:
    start: Size = 0
    for part in parts:
        write_elementwise(code, part, output.slice(axis, start, part.shape[axis]))
        start = start + part.shape[axis]


def _as_image(tensor: Tensor) -> Tensor:
    return tensor.insert_axis(1) if len(tensor.shape) == 3 else tensor


def _write_layer(code: Code, call: Expr, operands: Operands, to: Result, build: Build) -> str:
    workload = workload_of(call, build.cpu)
    assert workload is not None
    weight = operands.tensor(call.args[1])
    choice = build.choose(workload, constant_weight=weight.memory.values is not None)
    gathers_once = choice.kernel.name not in ("winograd", "depthwise")
    data = (operands.tensor if gathers_once else operands.in_vectors)(call.args[0])
    if name_of(call) != "matmul":
        data, weight = _as_image(data), weight.permute(weight_order(call))
        weight = weight.insert_axis(2) if len(weight.shape) == 3 else weight
    choice.kernel.write(code, workload, choice.knobs, data, weight, to)
    return choice.kernel.name


def _write_pool(code: Code, call: Expr, operands: Operands, to: Result, build: Build) -> str:
    attrs, sizes = call.attrs, shape_of(call.args[0])[1:-1]
    before, after = ints(attrs.padding[: len(sizes)]), ints(attrs.padding[len(sizes) :])
    axes = zip(sizes, *map(ints, (attrs.pool_size, attrs.strides, attrs.dilation)), before, after)
    down, across = [Window(1, 1), *(Window(*axis) for axis in axes)][-2:]
    is_max = "max" in name_of(call)
    pool = MaxPool(down, across) if is_max else AveragePool(down, across, attrs.count_include_pad)
    data = _as_image(operands.in_vectors(call.args[0]))
    pool.write(code, data, to, _POOLED_PIXELS, 2 * code.cpu.lanes)
    return "max_pool" if is_max else "average_pool"


class _Formula:
    """A group's operators as terms, whose tensors are broadcast to one shape."""

    def __init__(self, group: Group, operands: Operands, shape: list[Size], has_sums: bool) -> None:
        self._group, self._operands, self._shape, self._has_sums = group, operands, shape, has_sums
        self._terms: dict[Expr, Term] = {} if group.layer is None else {group.layer: COMPUTED}

    def term(self, value: Expr) -> Term:
        if value not in self._terms:
            call = self._group.calls.get(value)
            self._terms[value] = self._operand(value) if call is None else self._step(call)
        return self._terms[value]

    def _operand(self, value: Expr) -> Term:
        tensor = self._operands.tensor(value)
        values = tensor.memory.values
        if values is not None and values.size == 1:
            return Number(float(values.item()))
        return tensor.broadcast(self._shape)

    def _step(self, call: Expr) -> Term:
        name, inputs = name_of(call), tuple(map(self.term, call.args))
        if name == "mean":
            count = math.prod(self._shape[axis] for axis in self._group.axes or [])
            share = 1 / count if is_fixed(count) else 1.0 / tirx.Cast("float32", count)
            return Step("multiply", (Step("sum", inputs), Number(share)))
        # Multiplying is faster, but can change the last bit. After a sum that bit is lost anyway.
        by_number = name == "divide" and isinstance(inputs[1], Number)
        if by_number and self._has_sums and 1e-30 < abs(inputs[1].value) < 1e30:
            return Step("multiply", (inputs[0], Number(1 / inputs[1].value)))
        return Step(name, inputs)
