"""Defects planted in real kernels are found, and nothing that has one is published."""

import contextlib
import json

import pytest

from tests.support.processes import Cluster
from tests.trust.plants import Plants, new_layer, stored_trials

# Each `slow` sleeps 3 ms, which puts the configs in an order that noise cannot change.
SLOWEST = "slow " * 4


@pytest.fixture(scope="module")
def planted(tmp_path_factory, toolchain):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("planted"))) as cluster:
        cluster.start_server()
        plants = Plants(cluster, toolchain())
        plants.start_worker(TUNEHUB_BUILD_TIMEOUT=5)
        yield cluster, plants


def published(cluster, job):
    """The job's configs, which must also be the shared log's only ones for that workload."""
    own = [json.loads(line) for line in cluster.client.job_log(job.id).splitlines()]
    shared = map(json.loads, cluster.client.device_log(job.workloads[0].device).splitlines())
    shape = list(job.workloads[0].operator.input)
    configs = [entry["config"]["entity"] for entry in own]
    assert [e["config"]["entity"] for e in shared if e["input"][2][0][1] == shape] == configs
    return configs


@pytest.mark.parametrize(
    ("defect", "reason"),
    [
        ("wrong", "outputs are wrong"),
        ("fused:stray", "writes out of bounds"),
        ("fused:skip", "it gives nan"),
        ("fused:crash_run", "its process died"),
    ],
)
def test_a_defective_winner_is_set_aside_and_the_next_best_published(planted, defect, reason):
    cluster, plants = planted
    plants.set(SLOWEST, defect, "slow")

    job = cluster.tune(new_layer(), trials=3)

    _, winner, next_best = stored_trials(cluster, job)
    assert winner["outcome"] == "rejected"
    assert reason in winner["error"]
    assert (job.state, job.workloads[0].failures) == ("succeeded", {"rejected": 1})
    assert published(cluster, job) == [next_best["config"]]
    assert job.workloads[0].checks == ["picked", "reference", "memory", "retimed"]


def test_a_winner_that_is_slower_in_a_model_is_not_published(planted):
    cluster, plants = planted
    plants.set("trial:slow " * 4, "fused:slow")

    job = cluster.tune(new_layer(), trials=2)

    fallback, _ = stored_trials(cluster, job)
    trials = map(json.loads, cluster.client.job_log(job.id, all_trials=True).splitlines())
    assert min(trials, key=lambda t: t["result"][0])["config"]["entity"] != fallback["config"]
    assert (job.workloads[0].status, job.workloads[0].speedup) == ("fallback", 1)
    assert published(cluster, job) == [fallback["config"]]


def test_a_candidate_that_crashes_or_hangs_costs_one_trial(planted):
    cluster, plants = planted
    plants.set("", "crash_build", "", "hang_build", "", "crash_run", "", "hang_run", "")

    job = cluster.tune(new_layer(), trials=9)

    outcomes = {str(t["config"]): t["outcome"] for t in stored_trials(cluster, job)}
    in_order = [outcomes[str(config)] for config in plants.configs() if str(config) in outcomes]
    assert in_order[1::2] == ["build_failed", "build_timeout", "run_failed", "run_timeout"]
    assert in_order[::2] == ["ok"] * 5
    assert job.state == "succeeded"


def test_a_long_kernel_is_run_only_a_few_times(planted):
    cluster, plants = planted
    plants.set("long", "long long long")

    job = cluster.tune(new_layer(), trials=2)

    assert (job.state, job.workloads[0].status) == ("succeeded", "fallback")
    assert job.workloads[0].best_ms >= 299
    # Twice and once in the search, and the fallback once in its check. A stall may repeat a step.
    assert 6 <= (cluster.folder / "plants" / "long_runs").read_text().count("\n") <= 12


def test_an_impossible_time_is_a_failed_trial(planted):
    cluster, plants = planted
    plants.set("trial:skip")

    job = cluster.tune("conv2d:1x256x28x28,256x256x3x3", trials=2)

    assert [trial["outcome"] for trial in stored_trials(cluster, job)] == ["too_fast", "ok"]
    assert job.state == "succeeded"


@pytest.mark.parametrize(
    ("defect", "error"),
    [("fail_build", "the planted compiler error"), ("wrong", "outputs are wrong")],
)
def test_with_no_valid_record_the_workload_fails_with_the_real_error(planted, defect, error):
    cluster, plants = planted
    plants.set(rest=defect)

    job = cluster.tune(new_layer(), trials=2)

    assert (job.state, job.workloads[0].status) == ("failed", "failed")
    assert error in job.workloads[0].reason
    assert published(cluster, job) == []
