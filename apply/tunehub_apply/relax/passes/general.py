"""What has no kernel is written and fused by TVM, and then gets a general schedule."""

from __future__ import annotations

import contextlib

import tvm
from tvm import relax, tirx

from ...kernels.general import is_scheduled, schedule
from ..build import Build
from ..rewriting import Module
from .lower import OPAQUE, PREFIX


def schedule_the_rest(module: Module, build: Build) -> Module:
    module = module.clone()
    for name, function in _tir_functions(module):
        if not name.name_hint.startswith(PREFIX) and is_scheduled(function):
            module[name] = function.with_attr("op_pattern", OPAQUE)
    transform = relax.transform
    module = transform.AnnotateTIROpPattern()(transform.LegalizeOps()(module))
    # TVM does not fuse by default, so a module that it cannot fuse must still be built.
    with contextlib.suppress(tvm.error.InternalError):
        module = transform.FuseTIR()(transform.FuseOps()(module))
    module = transform.DeadCodeElimination()(module)

    report = build.report
    for variable, function in _tir_functions(module):
        name = str(variable.name_hint)
        if name.startswith(PREFIX):
            continue
        if is_scheduled(function):
            report.unchanged[name] = "it has a schedule of its own"
        elif not relax.analysis.has_reshape_pattern(function):  # TVM makes a reshape a view.
            try:
                module[variable] = schedule(function, build.cpu)
                report.general.append(name)
            except tvm.s_tir.ScheduleError:
                report.unchanged[name] = "TVM refuses the general schedule for it"
    return module


def _tir_functions(module: Module) -> list[tuple[tvm.ir.GlobalVar, tirx.PrimFunc]]:
    return [item for item in module.functions_items() if isinstance(item[1], tirx.PrimFunc)]
