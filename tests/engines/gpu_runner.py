"""Runs a scenario of gpu_scenarios.py in a toolchain, since the tests' own Python has no TVM."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tests.support.processes import ENGINES_PATH

SCENARIOS = Path(__file__).with_name("gpu_scenarios.py")


def start(
    toolchain: Any,
    scenario: str,
    *,
    environment: Mapping[str, str] | None = None,
    **arguments: Any,
) -> subprocess.Popen[str]:
    request = json.dumps({"cache": toolchain.addons, **arguments}, default=str)
    return subprocess.Popen(
        [toolchain.python, SCENARIOS, scenario, request],
        env={
            **toolchain.environment(),
            "PYTHONPATH": ENGINES_PATH,
            "TOPHUB_LOCATION": "NONE",
            **(environment or {}),
        },
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process: subprocess.Popen[str]) -> tuple[Any, str]:
    """Return the scenario's answer and its stderr."""
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return json.loads(output.splitlines()[-1]), errors


def run(toolchain: Any, scenario: str, **options: Any) -> Any:
    return finish(start(toolchain, scenario, **options))[0]
