"""The tests' side of planted_python.py."""

import itertools
import json
import shlex
from pathlib import Path

import psutil

from tests.support.processes import ENGINES_PATH, until

_heights = itertools.count(3)


def new_layer():
    """A tiny operator with one template and 14 configs, for which no trial is stored yet."""
    return f"conv2d:1x4x{next(_heights)}x12,8x4x1x1"


class Plants:
    def __init__(self, cluster, toolchain):
        self._cluster, self._folder = cluster, cluster.folder / "plants"
        self._folder.mkdir()
        self.python = self._folder / "python"
        command = [
            "env",
            f"PLANTS={self._folder}",
            f"ADDONS={toolchain.addons}",
            f"PYTHONPATH={ENGINES_PATH}",
            str(toolchain.python),
            str(Path(__file__).with_name("planted_python.py")),
        ]
        self.python.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        self.python.chmod(0o755)
        self.set()

    def set(self, *each, rest=""):
        """Say what happens to each config from now on, starting with the fallback."""
        (self._folder / "plan.json").write_text(json.dumps({"each": each, "rest": rest}))
        (self._folder / "seen").write_text("")
        for name in ("held", "released"):
            (self._folder / name).unlink(missing_ok=True)

    def start_worker(self, *arguments, **variables):
        # With one builder, configs are built in the order in which they are proposed.
        variables = {"TUNEHUB_BUILDERS": 1, **variables}
        return self._cluster.start_worker("--python", self.python, *arguments, **variables)

    def configs(self):
        return [json.loads(line) for line in (self._folder / "seen").read_text().splitlines()]

    def held(self):
        """Wait for a process to reach its `hold_` plant, and give that process."""
        file = self._folder / "held"
        return psutil.Process(int(until(lambda: file.exists() and file.read_text())))

    def release(self):
        (self._folder / "released").touch()


def stored_trials(cluster, job):
    """The template, config, outcome and error of each trial of a job, in the order stored."""
    rows = cluster.query(
        "SELECT candidate, outcome, error FROM trials JOIN workloads USING (task_id) "
        "WHERE job_id = ? ORDER BY trials.id",
        job.id,
    )
    return [json.loads(row[0]) | {"outcome": row[1], "error": row[2]} for row in rows]
