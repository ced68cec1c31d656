"""Stores a config in a database, builds with that the way its user will, and checks the result."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.s_tir import meta_schedule as ms

from tunehub_engines import reference
from tunehub_engines.guards import Guarded
from tunehub_engines.metaschedule import candidates, functions, sketches, targets
from tunehub_engines.offsets import on_device
from tunehub_engines.protocol import Json, Refusal, Setup

Inputs = dict[int, reference.Array]
"""By the number of the argument. The others are outputs."""
Example = tuple[Inputs, list[reference.Array]]
"""Random inputs, and the outputs that they must give."""


def _through_database(operator: Json, key: Json, config: Json, target: str) -> tuple[Any, Json]:
    """The fused function as a database of this one record schedules it, and the record's lines."""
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
        module = functions.fused(operator, space.target)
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
    return dict(enumerate(arguments[:inputs])), after[inputs:]


def _kernel_example(module: Any) -> Example:
    """All that is known of it is its own formula, which checks the schedule alone."""
    function, random = tvm.tirx.build(module, target="llvm")["main"], np.random.default_rng(0)
    arguments = [reference.harmless_values(random, *t) for t in functions.signature(module)]
    inputs, expected = _run_unscheduled(function, arguments)
    if all(np.isfinite(values).all() for values in expected):
        return inputs, expected
    # It takes a root or a logarithm, or divides.
    positive = [
        np.asarray(abs(v) / 2 + 0.25, v.dtype) if v.dtype.kind == "f" else v for v in arguments
    ]
    return _run_unscheduled(function, positive)


def _example(operator: Json) -> Example:
    if operator["op"] == "kernel":
        return _kernel_example(functions.bare(operator, None))
    values = reference.random_inputs(operator)
    inputs = [values["data"], functions.relax_weight(operator, values["weight"]), values["bias"]]
    return dict(enumerate(inputs)), [reference.expected_output(operator, values)]


def _execute(program: Json, arrays: list[Any]) -> None:
    tvm.runtime.load_module(program["library"])[candidates.FUNCTION](*arrays)
    arrays[-1].device.sync()


def run(setup: Setup, operator: Json, program: Json) -> None:
    """Run it for a sanitizer, which would take guard zones for part of the buffers."""
    signature, inputs = program["calls"][0]["arguments"], _example(operator)[0]
    values = [
        np.reshape(inputs[number], shape).astype(dtype)
        if number in inputs
        else np.zeros(shape, dtype)
        for number, (shape, dtype) in enumerate(signature)
    ]
    _execute(program, [on_device(v, tvm.device(setup.kind, setup.index)) for v in values])


def _check(setup: Setup, operator: Json, program: Json) -> list[str]:
    """Run the program on random inputs. Gives the checks that it passed, or refuses it."""
    device, signature = tvm.device(setup.kind, setup.index), program["calls"][0]["arguments"]
    inputs, expected = _example(operator)
    buffers = [Guarded(device, s, d, inputs.get(n)) for n, (s, d) in enumerate(signature)]
    _execute(program, [buffer.tensor for buffer in buffers])
    for buffer in buffers:
        if damage := buffer.damage():
            raise Refusal(damage)
    is_kernel = operator["op"] == "kernel"
    sizes = [values.size for values in inputs.values()]
    summed = max(sizes, default=1) if is_kernel else reference.terms(operator)
    allowed = reference.tolerance([dtype for _, dtype in signature], summed)
    outputs = [buffer.values() for number, buffer in enumerate(buffers) if number not in inputs]
    for found, wanted in zip(outputs, expected, strict=True):
        # A mask may hold infinities, which must then be in the same places.
        alike = ~np.isfinite(wanted) & ((found == wanted) | np.isnan(found) & np.isnan(wanted))
        found, wanted = np.where(alike, 0, found), np.where(alike, 0, wanted)
        if wrong := reference.mismatch(found, wanted, allowed if found.dtype.kind == "f" else 0):
            raise Refusal(wrong)
    return ["schedule" if is_kernel else "reference", "memory"]


def build_and_check(
    setup: Setup, operator: Json, key: Json, config: Json, target: str, path: str
) -> Json:
    """Verify a config, or with no key the untuned build. Gives the program and its checks."""
    tvm_target, entry = sketches.design_space(operator, target).target, None
    if key:
        module, entry = _through_database(operator, key, config, target)
    else:
        module = sketches.untuned(functions.fused(operator, tvm_target), tvm_target).mod
    program = candidates.program_of(module, tvm_target, path)
    checks = ["picked", *_check(setup, operator, program)]
    return {"program": program, "checks": checks, "entry": entry}
