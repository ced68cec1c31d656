"""Builds a whole model as its user will: to learn its kernels, and to check a database with it."""

from __future__ import annotations

import hashlib
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.s_tir import meta_schedule as ms

from tunehub_engines import linking, onnx_files, reference
from tunehub_engines.apache_tvm import models, targets
from tunehub_engines.metaschedule import candidates, functions, sketches
from tunehub_engines.protocol import Json, Refusal, Setup
from tunehub_engines.runners.offsets import on_device

_NAME_CHARACTERS = 100
# One disturbance must not make a short kernel look like a model's most costly one.
_MOST_TIMINGS, _TIMING_SECONDS = 5, 0.2


def _tasks(module: Any, target: Any) -> list[Any]:
    """One for each different function that a database is asked for."""
    return list(ms.relax_integration.extract_tasks(functions.lowered(module, target), target))


def _kernel(task: Any) -> Json:
    module = task.dispatched[0]
    try:
        tensors = functions.signature(module)
    except (TypeError, ValueError, RuntimeError):
        raise Refusal(
            f"The model's shapes depend on its data, at {task.task_name}, and MetaSchedule tunes "
            "only fixed ones. Cut that part off with onnx.utils.extract_model."
        ) from None
    source = ms.database.Workload(module).as_json()
    # Relax numbers the functions of a model, and the same kernel has another number in the next.
    name = re.sub(r"\d+(?=_|$)", "", str(task.task_name))[:_NAME_CHARACTERS]
    digest = hashlib.sha256(f"{tvm.__version__} {source[0]}".encode()).hexdigest()[:32]
    return {"kernel": {"name": name, "tensors": tensors, "digest": digest}, "source": source}


def _untuned_seconds(module: Any, target: Any, device: Any, path: str) -> float:
    candidates.export(sketches.untuned(module, target).mod, target, path)
    random = np.random.default_rng(0)
    arrays = [
        on_device(reference.harmless_values(random, *tensor), device)
        for tensor in functions.signature(module)
    ]
    timer = tvm.runtime.load_module(path).time_evaluator(candidates.FUNCTION, device, 1, 1, 1)
    times = [timer(*arrays).mean]
    while len(times) < _MOST_TIMINGS and sum(times) < _TIMING_SECONDS:
        times.append(timer(*arrays).mean)
    return float(min(times))


def extract(setup: Setup, path: str, shapes: Json, target: str) -> Json:
    """Each kernel for which an untuned build warns, and its seconds in one run of the model."""
    tvm_target, device = targets.parse(target), tvm.device(setup.kind, setup.index)
    model, found = onnx_files.parse(path), []
    for number, task in enumerate(_tasks(models.read(model, shapes), tvm_target)):
        # On a GPU, TVM brings finished kernels of its own for a few operators, such as cumsum.
        if task.dispatched[0]["main"].attrs.get("tirx.is_scheduled"):
            continue
        kernel = _kernel(task)
        try:
            seconds = _untuned_seconds(
                task.dispatched[0], tvm_target, device, f"{path}.{number}.so"
            )
        except RuntimeError:
            # A GPU can refuse a default schedule, and then tuning is all the more needed.
            seconds = 0
        found.append({**kernel, "seconds": seconds * int(task.weight)})
    return {"extracted": found, "notes": onnx_files.dequantized_note(model)}


def _start(module: Any, database: Any, target: Any, device: Any, path: str) -> Any:
    linking.export(ms.relax_integration.compile_relax(database, module, target, None), path)
    return relax.VirtualMachine(tvm.runtime.load_module(path), device)


def check(setup: Setup, path: str, shapes: Json, target: str, log: Json) -> Json:
    """Build with the database and without, and compare the outputs and the times."""
    tvm_target, device = targets.parse(target), tvm.device(setup.kind, setup.index)
    module = models.read(onnx_files.parse(path), shapes)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in log.items():
            (Path(folder) / Path(name).name).write_text(text)
        database = ms.database.JSONDatabase(work_dir=folder)
    kernels = [task.dispatched[0] for task in _tasks(module, tvm_target)]
    missing = [k for k in kernels if database.query_tuning_record(k, tvm_target, "main") is None]
    machines = [
        _start(module, ms.database.MemoryDatabase(), tvm_target, device, f"{path}.untuned.so"),
        _start(module, database, tvm_target, device, f"{path}.tuned.so"),
    ]
    half = any("float16" in k.script() for k in kernels)

    def start(variant: Any) -> Any:
        return _start(
            models.read(variant, shapes), database, tvm_target, device, f"{path}.nodes.so"
        )

    compared = models.compare(setup, path, machines, module["main"].params, half, start)
    return {"warnings": len(missing), "untuned_warnings": len(kernels), **compared}
