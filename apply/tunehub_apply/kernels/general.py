"""The schedule for a function that has no kernel: parallel outside, and vectorised inside."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import tvm_ffi
from tvm import s_tir, tirx

from .code import WORTH_THREADS
from .cpu import Cpu
from .sizes import Size, is_fixed, size_of


def is_scheduled(function: Any) -> bool:
    """Whether its loops are anything but the plain ones that TVM writes for an operator."""
    loops: list[Any] = []
    blocks: list[Any] = []
    tvm_ffi.structural_walk(
        function.body, [(tirx.For, loops.append), (s_tir.SBlockRealize, blocks.append)]
    )
    places = [value for block in blocks for value in block.iter_values]
    return (
        bool(function.attrs.get("tirx.is_scheduled", False))
        or not places
        or any(loop.kind != tirx.ForKind.SERIAL or loop.annotations for loop in loops)
        or not all(isinstance(value, (tirx.Var, tirx.IntImm)) for value in places)
    )


def schedule(function: Any, cpu: Cpu) -> Any:
    plan = s_tir.Schedule(function, error_render_level="none")
    root = plan.get_sblock("root")
    for block in plan.get_child_blocks(root):
        # Inlined into a larger block or into several, an element would be computed many times.
        users = plan.get_consumers(block)
        if len(users) == 1 and _is_at_most(_elements(plan, users[0]), _elements(plan, block)):
            with contextlib.suppress(s_tir.ScheduleError):
                plan.compute_inline(block)
    for block in plan.get_child_blocks(root):
        _schedule_block(plan, block, cpu)
    return plan.mod["main"].without_attr("global_symbol").with_attrs(dict(function.attrs))


def _is_at_most(first: Size, second: Size) -> bool:
    return not is_fixed(first, second) or bool(first <= second)


def _elements(plan: Any, block: Any) -> Size:
    return math.prod(size_of(axis.dom.extent) for axis in plan.get(block).iter_vars)


def _schedule_block(plan: Any, block: Any, cpu: Cpu) -> None:
    loops, statement = plan.get_loops(block), plan.get(block)
    if len(loops) != len(statement.iter_vars):
        return
    kinds = [axis.iter_type for axis in statement.iter_vars]
    spatial = [loop for loop, kind in zip(loops, kinds) if kind == tirx.IterVar.DataPar]
    summed = [loop for loop, kind in zip(loops, kinds) if kind == tirx.IterVar.CommReduce]
    if not spatial or len(spatial) + len(summed) != len(loops):
        return
    *outer, last = spatial
    extent = size_of(plan.get(last).extent)
    holds_floats = all(region.source.dtype == "float32" for region in statement.writes)
    lanes = math.gcd(extent, 2 * cpu.lanes) if is_fixed(extent) and holds_floats else 1
    if lanes >= 4:
        last, inner = plan.split(last, [None, lanes])
        plan.reorder(*outer, last, *summed, inner)
        plan.vectorize(inner)
    elif summed:
        plan.reorder(*spatial, *summed)
    if cpu.threads > 1 and _is_at_most(WORTH_THREADS, _elements(plan, block)):
        plan.parallel(plan.fuse(*outer) if len(outer) > 1 else [*outer, last][0])
