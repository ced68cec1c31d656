"""The steps that show whether TuneHub works on the GPU at all."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.gpu.steps import Failed, Machine, Step, needed
from tunehub_worker import toolchains

DOCTOR = "doctor"

_USER_BUILD = Path(__file__).parents[2] / "tests/support/user_build.py"
_TRIALS = 8
_KEPT = {"template", "speedup", "checks", "failures", "reason"}
_LAYERS = {
    "float32": [
        "conv2d:1x16x14x14,16x16x3x3,padding=1",
        "conv2d:1x16x14x14,16x1x3x3,groups=16",
        "conv2d:1x16x14x14,16x4x3x3,groups=4",
        "dense:32x64,64x64",
    ],
    "float16": [
        "conv2d:1x16x14x14,16x16x3x3,padding=1,dtype=float16",
        "conv2d:16x4x4x16,1x1x16x16,layout=NHWC,dtype=float16",
        "dense:32x64,64x64,dtype=float16",
        "batch_matmul:2x32x32,2x32x32,dtype=float16",
    ],
    "int8": [
        "conv2d:1x16x8x8,16x16x1x1,dtype=int8",
        "dense:4x64,36x64,dtype=int8",
        "batch_matmul:2x32x32,2x32x32,dtype=int8",
    ],
}


def _doctor(machine: Machine, engine: str, _: object) -> Any:
    found = machine.doctor(engine)
    if not found["runs"]:
        raise Failed(" ".join(found["problems"]))
    return found


def _operators(machine: Machine, dtype: str, _: object) -> Any:
    job, _ = machine.tune(dtype, *_LAYERS[dtype], trials=_TRIALS)
    if doubtful := [
        w for w in job.workloads if {"rejected", "too_fast"} & {*w.failures} or not w.speedup
    ]:
        raise Failed(" ".join(f"{w.label}: {w.failures}, {w.reason}" for w in doubtful))
    return {w.label: w.model_dump(include=_KEPT) for w in job.workloads}


def _users_build(machine: Machine, results: dict[str, Any]) -> Any:
    """From a real build's warnings to none, with the output of the same model on the CPU."""
    target, output = needed(results, DOCTOR)["target"], machine.folder / "output.npy"

    def build(target: str, *log: Path) -> tuple[str, Any]:
        return machine.text_of(_USER_BUILD, "conv_and_dense", target, output, *log), np.load(output)

    (warnings, _), (_, expected) = build(target), build("llvm")
    log = machine.folder / "model.log"
    log.write_bytes(machine.tune("model", build_output=warnings, trials=_TRIALS)[1])
    printed, found = build(target, log)
    if "Cannot find" in printed or not np.allclose(found, expected, atol=1e-5):
        raise Failed(f"its output is off by {abs(found - expected).max():.3g}. {printed}")
    return {"warnings": warnings.count("Cannot find"), "error": float(abs(found - expected).max())}


def _metaschedule(machine: Machine, results: dict[str, Any]) -> Any:
    if not toolchains.pinned_versions(machine.kind, toolchains.ask_driver(machine.kind, 0)):
        return "It has no managed toolchain for this device."
    _doctor(machine, "metaschedule", results)
    layers = _LAYERS["float32"][0], _LAYERS["float32"][-1]
    job, _ = machine.tune("metaschedule", *layers, engine="metaschedule", trials=64)
    # The one rejection of a healthy task is DLight's schedule, which cannot be a shape's record.
    if any(w.failures.get("rejected", 0) > 1 or "too_fast" in w.failures for w in job.workloads):
        raise Failed(str([w.failures for w in job.workloads]))
    return {w.label: w.model_dump(include=_KEPT) for w in job.workloads}


def remarks(results: dict[str, Any]) -> list[str]:
    """What is no failure, and should be read all the same."""
    found = {k: v for dtype in _LAYERS for k, v in results.get(f"check {dtype}", {}).items()}
    sanitized = sum("sanitizer" in workload["checks"] for workload in found.values())
    failures = sum((Counter(workload["failures"]) for workload in found.values()), Counter())
    return [
        f"A sanitizer passed {sanitized} of the {len(found)} checked operators' records.",
        f"Their failed trials: {dict(failures) or 'none'}.",
    ]


def steps(machine: Machine) -> dict[str, Step]:
    return {
        DOCTOR: partial(_doctor, machine, "autotvm"),
        "check a user's build": partial(_users_build, machine),
        **{f"check {dtype}": partial(_operators, machine, dtype) for dtype in _LAYERS},
        "check metaschedule": partial(_metaschedule, machine),
    }
