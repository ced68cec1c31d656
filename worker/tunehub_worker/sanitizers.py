"""Runs a program under the device's memory checker, where one is installed."""

import logging
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tunehub_engines.protocol import Program, RunnerCalls
from tunehub_worker.processes.children import ChildError, Refused, spawn
from tunehub_worker.runner import Runner
from tunehub_worker.toolchains import Toolchain

logger = logging.getLogger(__name__)

_SECONDS = 60
_OCLGRIND_ICD = Path("lib/oclgrind/liboclgrind-rt-icd.so")
_FINDING = re.compile(
    r"Invalid (?:__\w+__ )?(?:read|write|atomic).*|(?:Out-of-range|Misaligned) .*address.*"
)
# Unpadded, allocations lie side by side, and an overrun of one is a valid write to the next.
_PADDING_BYTES = 4096


@dataclass(frozen=True)
class _Sanitizer:
    prefix: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    all_clear: str = ""
    """What its log must hold. Without that, it may never have seen the kernel."""


def _compute_sanitizer(toolchain: Toolchain, log: str) -> _Sanitizer | None:
    """The one on PATH comes first, so that a user can choose one that suits an older driver."""
    packaged = toolchain.find("nvidia/cu13/compute-sanitizer/compute-sanitizer")
    if not (program := shutil.which("compute-sanitizer") or packaged):
        return None
    # A failed driver call is for the program to report: it says nothing of the kernel.
    options = ["--tool", "memcheck", "--padding", str(_PADDING_BYTES), "--report-api-errors", "no"]
    return _Sanitizer(
        [str(program), *options, "--log-file", log], all_clear="ERROR SUMMARY: 0 errors"
    )


def _oclgrind(_: Toolchain, log: str) -> _Sanitizer | None:
    program = shutil.which("oclgrind")
    # It is loaded as an OpenCL driver, because TVM's LLVM aborts under the command itself.
    if not program or not (driver := Path(program).resolve().parents[1] / _OCLGRIND_ICD).exists():
        return None
    # It interprets, far too slowly for a whole operator. Quick mode runs the first and the last
    # work-group, which is where a kernel oversteps.
    variables = {"OCL_ICD_VENDORS": str(driver), "OCLGRIND_LOG": log, "OCLGRIND_QUICK": "1"}
    # Once it has optimised a kernel, it reports reads of padding that the source guards against.
    variables["OCLGRIND_BUILD_OPTIONS"] = "-cl-opt-disable"
    return _Sanitizer(variables=variables)


_SANITIZERS = {"cuda": _compute_sanitizer, "opencl": _oclgrind}


def passes(runner: Runner, program: Program) -> bool:
    """True if a checker ran and found nothing, False with no verdict. Refused if it found."""
    engine, find = runner.engine, None if runner.board else _SANITIZERS.get(runner.device.kind)
    with tempfile.NamedTemporaryFile("r", errors="replace") as log:
        if not (sanitizer := find and find(engine.toolchain, log.name)):
            return False
        runner.release()
        command = [*sanitizer.prefix, *engine.command, "--once"]
        child = spawn(command, engine.environment | sanitizer.variables, engine.watchdog)
        failure = ""
        try:
            child.call(_SECONDS, RunnerCalls.run, program)
        except ChildError as error:
            failure = str(error)
        finally:
            child.finish(_SECONDS)  # the summary is written last
        report = log.read()
    # Oclgrind's exit status is 0 whatever it finds.
    if found := _FINDING.search(report):
        raise Refused(f"the sanitizer found: {found[0]}")
    if failure or sanitizer.all_clear not in report:
        said = " ".join(report.replace("=========", "").split())[:500]
        outcome = f"failed: {failure}" if failure else "ran"
        logger.warning("The sanitizer gave no verdict: %s (the program %s)", said, outcome)
        return False
    return True
