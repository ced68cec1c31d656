"""Runs a benchmark's scripts in a managed toolchain, with what a stock tuner needs beside it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from uv import find_uv_bin

import tunehub_engines
from tunehub_core.targets import parse_target
from tunehub_worker import toolchains
from tunehub_worker.hardware import timing_threads
from tunehub_worker.settings import WorkerSettings


def kind_of(target: str) -> str:
    return parse_target(target).device_kind


class Scripts:
    """`home` has the folder `in_tvm` and the file `stock-requirements.txt`."""

    def __init__(self, engine: str, target: str, home: Path, folder: Path) -> None:
        self.target, self.folder, self._scripts = target, folder.absolute(), home / "in_tvm"
        kind, extras = kind_of(target), self.folder / f"{engine}-packages"
        self._toolchain = toolchains.managed(engine, kind, WorkerSettings().cache_dir)
        if not extras.exists():
            install = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--target", extras]
            wanted = ["--python", self._toolchain.python, "-r", home / "stock-requirements.txt"]
            subprocess.run([*install, "--compile-bytecode", *wanted], check=True)
        # Its real parent can be the service's site-packages, which would shadow the toolchain's.
        link = extras / "tunehub_engines"
        link.unlink(missing_ok=True)
        link.symlink_to(Path(tunehub_engines.__file__).parent)
        self._environment = self._toolchain.environment() | {
            "PYTHONPATH": os.pathsep.join(map(str, [self._scripts, extras])),
            "TVM_NUM_THREADS": str(timing_threads(WorkerSettings())),
            "BENCHMARK_GPU": "" if kind == "cpu" else kind,
            "BENCHMARK_ADDONS": str(self._toolchain.addons),
        }

    def script(self, name: str, *arguments: object, stdin: str = "") -> Any:
        command = [self._toolchain.python, self._scripts / name, *map(str, arguments)]
        done = subprocess.run(
            command, env=self._environment, input=stdin, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
        return json.loads(done.stdout.splitlines()[-1])
