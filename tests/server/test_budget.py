import time

import pytest

from tunehub_core.operators.layers import parse_layer
from tunehub_server.scheduling import budget
from tunehub_server.store.jobs import JobRow
from tunehub_server.store.tasks import TaskRow, operator_json
from tunehub_server.store.workloads import Progress


def row(kind, **fields):
    return kind(**dict.fromkeys(kind._fields) | fields)


def task(layer="dense:1x64,64x64", **fields):
    usual = {"id": 0, "target": "llvm", "trials": 0, "gained_at": 0, "dropped": 0, "exhausted": 0}
    usual |= {"engine": "autotvm", "operator": operator_json(parse_layer(layer))}
    return row(TaskRow, **usual | fields)


def workload(number, spent=0, share=1, plan_seconds=None):
    known = {"planned": 1, "plan_seconds": plan_seconds}
    return row(Progress, task_id=number, spent_seconds=spent, budget_share=share, **known)


def seconds_left(workloads, elapsed, workers=1, trials=3):
    job = row(JobRow, time_limit=10_000, started_at=time.time() - elapsed)
    return [
        budget.seconds_left(job, task(id=w.task_id, trials=trials), workloads, workers, 0)
        for w in workloads
    ]


def test_the_default_search_goes_on_while_it_gains_but_not_for_ever():
    default = row(JobRow, trials=None)

    assert budget.trials_left(task(trials=40, gained_at=5), default) == 0
    assert budget.trials_left(task(trials=40, gained_at=39), default) > 0
    assert budget.trials_left(task(trials=128, gained_at=128), default) == 0


CONV, DEPTHWISE = "conv2d:1x32x8x8,32x32x3x3", "conv2d:1x32x8x8,32x1x3x3,groups=32"
ARM = "llvm -device=arm_cpu -mtriple=aarch64-linux-gnu"


@pytest.mark.parametrize(
    ("engine", "target", "layer", "fewest"),
    [
        ("autotvm", "llvm -mcpu=haswell", CONV, 8),
        ("autotvm", "llvm -mcpu=haswell", DEPTHWISE, 8),
        ("autotvm", "llvm -mcpu=haswell", "dense:1x64,64x64", 20),
        ("autotvm", "llvm -mcpu=haswell", "batch_matmul:2x8x16,2x8x16", 20),
        ("autotvm", "llvm -mcpu=haswell", "conv2d:1x32x8x8,32x8x3x3,groups=4", 32),
        ("metaschedule", "llvm -mcpu=haswell", CONV, 32),
        ("autotvm", ARM, CONV, 32),
        ("autotvm", ARM, DEPTHWISE, 128),
        ("autotvm", "cuda -arch=sm_86", CONV, 64),
        ("autotvm", "cuda -arch=sm_86", DEPTHWISE, 64),
        ("autotvm", "cuda -arch=sm_86", "batch_matmul:2x8x16,2x8x16", 64),
        ("autotvm", "cuda -arch=sm_86", "dense:1x64,64x64", 128),
        ("metaschedule", "cuda -arch=sm_86", CONV, 128),
    ],
)
def test_only_templates_that_were_replayed_have_a_budget_of_their_own(
    engine, target, layer, fewest
):
    new = task(layer, engine=engine, target=target)

    assert budget.trials_left(new, row(JobRow, trials=None)) == fewest


def test_an_explicit_budget_ignores_the_plateau_and_dropped_configs():
    job = row(JobRow, trials=100)

    assert budget.trials_left(task(trials=40, gained_at=5, dropped=500), job) == 60


def test_a_task_that_has_had_its_time_leaves_the_rest_to_the_others():
    left = seconds_left([workload(0, spent=2500), workload(1), workload(2), workload(3)], 2500)

    assert left == pytest.approx([0, 2500, 2500, 2500], rel=0.01)


def test_time_follows_shares_and_workers_but_never_passes_the_limit():
    workloads = [workload(0, share=1.5), workload(1, share=0.5)]

    assert seconds_left(workloads, 0) == pytest.approx([7500, 2500], rel=0.01)
    assert seconds_left(workloads, 0, workers=2) == pytest.approx([10_000, 5000], rel=0.01)
    assert seconds_left(workloads, 10_000) == [0, 0]


def test_time_is_kept_back_to_confirm_operators_that_are_slow_to_compile():
    quick = seconds_left([workload(0), workload(1)], 0)
    slow = seconds_left([workload(0), workload(1, plan_seconds=1000)], 0)

    assert quick[0] == pytest.approx(5000, rel=0.01)
    assert slow[0] == pytest.approx(slow[1], rel=0.01)
    assert 10_000 - sum(slow) > 2000


def test_an_operator_with_no_trial_gets_a_short_round_when_the_time_is_up():
    (left,) = seconds_left([workload(0)], 10_001, trials=0)

    assert 0 < left < 1
