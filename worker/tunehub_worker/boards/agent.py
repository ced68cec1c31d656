"""Compiles the agent, which is all that a board needs: `python -m tunehub_worker.boards.agent`."""

import hashlib
import logging
import os
import subprocess
import sys
from pathlib import Path

import tunehub_engines
from tunehub_core.engines import BOARD_ENGINE
from tunehub_engines.once import made_once
from tunehub_worker import toolchains
from tunehub_worker.settings import WorkerSettings
from tunehub_worker.toolchains import ToolchainError

logger = logging.getLogger(__name__)

_SOURCE = Path(__file__).with_name("agent.cc")
# The wheel lacks a header, which the GPU add-ons need too.
_OWN_HEADERS = Path(tunehub_engines.__file__).with_name("autotvm") / "gpu/native"
# The glibc of Ubuntu 18.04, at which a Jetson Nano stays.
_ZIG_TARGETS = {
    "aarch64": "aarch64-linux-gnu.2.27",
    "armv7l": "arm-linux-gnueabihf.2.27",
    "x86_64": "x86_64-linux-gnu.2.27",
}
_FLAGS = (
    *("-std=c++17", "-O1", "-s", "-w", "-rdynamic", "-DNDEBUG"),
    *("-DTVM_LOG_STACK_TRACE=0", "-DTVM_USE_LIBBACKTRACE=0"),
    "-DDMLC_USE_LOGGING_LIBRARY=<tvm/runtime/logging.h>",
)
_INCLUDES = (
    *("include", "src", "3rdparty/compiler-rt", "3rdparty/picojson"),
    *("3rdparty/dlpack/include", "3rdparty/dmlc-core/include"),
)


def _compile(zig: Path, tvm: Path, machine: str, agent: Path) -> None:
    logger.info("Compiling the agent for %s boards (once)", machine)
    includes = [*(f"-I{tvm / name}" for name in _INCLUDES), f"-idirafter{_OWN_HEADERS}"]
    options = ["-target", _ZIG_TARGETS[machine], *_FLAGS, *includes, "-o", str(agent)]
    caches = dict.fromkeys(["ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"], str(agent.parent))
    done = subprocess.run(
        [zig, "c++", *options, _SOURCE], env=os.environ | caches, capture_output=True, text=True
    )
    if done.returncode:
        raise ToolchainError(f"The agent for {machine} did not compile: {done.stderr[-2000:]}")


def built(machine: str, settings: WorkerSettings) -> Path:
    """Its file, whose name changes with all that it is made of."""
    zig = toolchains.cross_compiler(settings.cache_dir, settings.wheels)
    chain = toolchains.managed(BOARD_ENGINE, "cpu", settings.cache_dir, wheels=settings.wheels)
    tvm = chain.find("tvm")
    assert tvm and chain.addons
    recipe = repr([_FLAGS, _ZIG_TARGETS[machine], chain.folder.name]).encode()
    parts = recipe + _SOURCE.read_bytes() + toolchains.CROSS_COMPILER.read_bytes()
    agent = chain.addons / f"agent-{machine}-{hashlib.sha256(parts).hexdigest()[:16]}"
    with toolchains.writing_to_cache(f"write {agent}"):
        return made_once(agent, lambda draft: _compile(zig, tvm, machine, draft))


if __name__ == "__main__":
    for each in sys.argv[1:] or _ZIG_TARGETS:
        print(built(each, WorkerSettings.load()))
