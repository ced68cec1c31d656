"""Builds a record the way its user will: from a database, into a fused function."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.s_tir import meta_schedule as ms

from tunehub_engines import programs, reference
from tunehub_engines.apache_tvm import targets
from tunehub_engines.metaschedule import candidates, functions, sketches
from tunehub_engines.programs import Example
from tunehub_engines.protocol import BuiltRecord, Json, Refusal
from tunehub_engines.runners.offsets import on_device


def through_database(
    operator: Json, key: Json, config: Json, target: str, module: Any
) -> tuple[Any, Json]:
    """The module as a database of this one record schedules it, and the record's lines."""
    space = sketches.design_space(operator, target)
    if key[0] == sketches.UNTUNED and operator["op"] != "kernel" and targets.is_gpu(space.target):
        # Where TVM can apply it at all, the bias and the activation become a second launch.
        raise Refusal("as a record for a shape, DLight's schedule does not give DLight's kernel")
    trace = space.schedule(key[0], config).trace
    arguments = ms.arg_info.ArgInfo.from_prim_func(space.module["main"])
    equality = "structural" if operator["op"] == "kernel" else "anchor-block"
    with tempfile.TemporaryDirectory() as folder:
        written = ms.database.JSONDatabase(work_dir=folder)
        workload = written.commit_workload(space.module)
        written.commit_tuning_record(
            ms.database.TuningRecord(trace, workload, [1.0], space.target, arguments)
        )
        entry = {
            "workload": json.loads(Path(written.path_workload).read_text()),
            "record": json.loads(Path(written.path_tuning_record).read_text())[1],
        }
        with space.target, ms.database.JSONDatabase(work_dir=folder, module_equality=equality):
            module = relax.transform.MetaScheduleApplyDatabase()(module)
    if not module["main"].attrs.get("tirx.is_scheduled"):
        raise Refusal("TVM did not pick the record")
    return module, entry


def _run_unscheduled(function: Any, arguments: list[reference.Array]) -> Example:
    """A function's outputs come last, but how many there are shows only in what it changes."""
    arrays = [on_device(values, tvm.cpu()) for values in arguments]
    function(*arrays)
    after = [array.numpy() for array in arrays]
    same = [old.tobytes() == new.tobytes() for old, new in zip(arguments, after)]
    inputs = [*same[:-1], False].index(False)
    return Example.from_formula(arguments[:inputs], after[inputs:])


def _kernel_example(module: Any) -> Example:
    """All that is known of it is its own formula, which checks the schedule alone."""
    function, random = tvm.tirx.build(module, target="llvm")["main"], np.random.default_rng(0)
    arguments = [reference.harmless_values(random, *t) for t in functions.signature(module)]
    example = _run_unscheduled(function, arguments)
    if all(np.isfinite(values).all() for values in example.outputs):
        return example
    # It takes a root or a logarithm, or divides.
    positive = [
        np.asarray(abs(v) / 2 + 0.25, v.dtype) if v.dtype.kind == "f" else v for v in arguments
    ]
    return _run_unscheduled(function, positive)


def _example(operator: Json, fused: bool) -> Example:
    if not programs.has_reference(operator):
        return _kernel_example(functions.bare(operator, None))
    example = Example.from_reference(operator, fused)
    example.inputs["weight"] = functions.relax_weight(operator, example.inputs["weight"])
    names = [name for name in ("data", "weight", "bias") if name in example.inputs]
    example.inputs = {str(position): example.inputs[name] for position, name in enumerate(names)}
    return example


def build(
    operator: Json, key: Json, config: Json, target: str, fused: bool, path: str
) -> BuiltRecord:
    tvm_target, entry = sketches.design_space(operator, target).target, None
    module = (functions.fused if fused else functions.bare)(operator, tvm_target)
    if key:
        module, entry = through_database(operator, key, config, target, module)
    else:
        module = sketches.untuned(module, tvm_target).mod
    program = candidates.program_of(operator, module, tvm_target, path)
    program["example"] = programs.shared_example(path, fused, lambda: _example(operator, fused))
    return {"program": program, "entry": entry}
