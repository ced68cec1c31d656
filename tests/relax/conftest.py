import subprocess

import pytest

from tests.support.processes import ENGINES_PATH


@pytest.fixture(scope="session")
def in_todays_tvm(toolchain):
    """Runs the toolchain's Python, and gives what it printed."""

    def run(*arguments, stdin=""):
        chain = toolchain(engine="relax")
        env = chain.environment() | {"PYTHONPATH": ENGINES_PATH}
        command = [chain.python, *arguments]
        done = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
