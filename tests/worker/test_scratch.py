"""However a worker ends, its temporary files go."""

import subprocess
import sys

import pytest

from tests.faults import family
from tests.support.processes import environment, until

OWNER = """
import sys, tempfile
from tunehub_worker.scratch import Scratch
scratch = Scratch()
print(tempfile.mkdtemp(), flush=True)
sys.stdin.read()
scratch.close()
"""


@pytest.fixture
def start(tmp_path):
    owners = []

    def start():
        command, pipes = [sys.executable, "-c", OWNER], {"stdin": -1, "stdout": -1}
        owners.append(subprocess.Popen(command, env=environment(TMPDIR=tmp_path), **pipes))
        assert owners[-1].stdout.readline().startswith(bytes(tmp_path))
        return owners[-1]

    yield start
    for owner in owners:
        owner.communicate()


def test_the_folder_goes_with_a_worker_that_ends_or_is_killed(start, tmp_path):
    ending, killed = start(), start()

    ending.communicate()
    assert len(list(tmp_path.iterdir())) == 1
    killed.kill()

    until(lambda: not list(tmp_path.iterdir()), 30)


def test_the_next_worker_removes_what_a_killed_family_left_and_nothing_in_use(start, tmp_path):
    start()
    in_use = set(tmp_path.iterdir())
    victim = start()
    (left,) = set(tmp_path.iterdir()) - in_use
    for relative in family.descendants(victim.pid):
        relative.kill()
    victim.kill()
    victim.wait()
    assert left.exists()

    start().communicate()

    assert set(tmp_path.iterdir()) == in_use
