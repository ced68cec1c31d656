"""Kernels that are wrong, crash or hang on a board, and a board that slows down."""

import contextlib
import json

import pytest

from tests.boards.emulated import PI_4
from tests.support.processes import Cluster, until
from tests.trust.plants import Plants, new_layer, stored_trials

# Far slower than any config under emulation.
SLOW = "slow " * 4


@pytest.fixture(scope="module")
def planted(tmp_path_factory, toolchain, ssh_board):
    board = ssh_board(PI_4)
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("hub"), **board.variables)) as hub:
        hub.start_server()
        plants = Plants(hub, toolchain())
        plants.start_worker("--ssh", "board", "--threads", 1, TUNEHUB_THROTTLE_FACTOR=8)
        yield hub, plants, board


@pytest.mark.parametrize(
    ("defect", "outcome", "reason"),
    [
        ("wrong", "rejected", "outputs are wrong"),
        ("fused:stray", "rejected", "writes out of bounds"),
        ("crash_run", "run_failed", "SIGABRT"),
        pytest.param("hang_run", "run_timeout", "", marks=pytest.mark.slow),
    ],
)
def test_a_defect_is_caught_on_the_board_and_blamed_on_its_config(planted, defect, outcome, reason):
    hub, plants, board = planted
    plants.set(SLOW * 3, defect, rest=SLOW)

    job = hub.tune(new_layer(), trials=4)

    (bad,) = (trial for trial in stored_trials(hub, job) if trial["outcome"] != "ok")
    assert (bad["config"], bad["outcome"]) == (plants.configs()[1], outcome)
    assert reason in bad["error"]
    assert job.state == "succeeded"
    published = [json.loads(line)["config"] for line in hub.client.job_log(job.id).splitlines()]
    assert bad["config"] not in [config["entity"] for config in published]
    until(lambda: not board.processes(), 20)


@pytest.mark.slow
def test_a_throttled_board_stores_nothing_until_it_has_cooled(planted):
    hub, plants, board = planted
    plants.set()
    board.processor.throttled.touch()
    job = hub.client.submit([new_layer()], trials=3)

    sickness = until(lambda: [w.last_error for w in hub.client.workers() if w.state == "sick"])[0]
    stored = stored_trials(hub, job)
    board.processor.throttled.unlink()

    assert "throttled" in sickness
    assert not stored
    job = hub.client.wait(job.id, timeout=300)
    assert (job.state, job.workloads[0].failures) == ("succeeded", {})
