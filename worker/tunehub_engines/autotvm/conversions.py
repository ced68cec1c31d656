"""Builds the kernels that Relay puts between two layers whose channel blocks differ."""

from __future__ import annotations

import tvm
from tvm import te, topi
from tvm.relay.op.strategy.generic import schedule_injective

from tunehub_engines import linking, programs
from tunehub_engines.autotvm import candidates, templates
from tunehub_engines.protocol import Json, Program


def _layout(block: int) -> str:
    return f"NCHW{block}c" if block else "NCHW"


def build(conversion: Json, target: str, path: str) -> Program:
    (batch, channels, height, width), dtype, source, result = conversion
    shape = [batch, channels // (source or 1), height, width, *([source] if source else [])]
    with tvm.target.Target(target) as tvm_target, tvm.transform.PassContext(
        config=candidates.UNCHECKED
    ):
        data = te.placeholder(shape, dtype)
        converted = topi.layout_transform(data, _layout(source), _layout(result))
        schedule = schedule_injective(None, [converted], tvm_target)
        linking.export(tvm.build(schedule, [data, converted], tvm_target, name="convert"), path)
    return programs.of_function(path, "convert", templates.signature([data, converted]), [])
