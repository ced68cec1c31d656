"""What holds for either engine. One worker serves both."""

import signal

import pytest

from tests.support.processes import until
from tests.trust.plants import stored_trials

pytestmark = pytest.mark.parametrize("engine", ["autotvm", "metaschedule"])


def records(cluster, job):
    return cluster.http.get(f"/v1/jobs/{job.id}/log").raise_for_status().content


def configs(cluster, job):
    return [str([trial["template"], trial["config"]]) for trial in stored_trials(cluster, job)]


def test_stored_work_is_not_repeated_and_a_larger_budget_continues(service, engine):
    layer = "dense:8x64,32x64"
    first = service.tune(layer, trials=5, engine=engine)
    before = configs(service, first)
    assert (first.state, first.workloads[0].new_trials) == ("succeeded", 5)

    again = service.client.submit([layer], trials=5, engine=engine)
    assert (again.state, again.workloads[0].new_trials) == ("succeeded", 0)
    assert records(service, again) == records(service, first)

    more = service.tune(layer, trials=9, engine=engine)
    after = configs(service, more)
    assert (more.workloads[0].trials, more.workloads[0].new_trials) == (9, 4)
    assert after[: len(before)] == before
    assert len(set(after)) == len(after)


def test_with_nothing_better_the_fallback_is_the_record(service, engine):
    (workload,) = service.tune("conv2d:1x8x10x10,8x8x3x3", trials=1, engine=engine).workloads

    assert (workload.status, workload.speedup) == ("fallback", 1)
    assert workload.checks == ["picked", "reference", "memory", "retimed"]
    assert workload.tvm_version == service.client.workers()[0].engines[engine]


@pytest.mark.slow
def test_the_options_of_conv2d(service, engine):
    job = service.tune(
        "conv2d:2x6x11x9,4x6x3x2,stride=2x1,padding=1x0x2x1",
        "conv2d:1x8x12x12,8x8x3x3,dilation=2,padding=2",
        "conv2d:1x8x9x9,12x4x3x3,groups=2",
        "conv2d:1x8x6x6,8x8x1x1,dtype=float16",
        "conv2d:1x16x8x8,16x16x3x3,dtype=int16",
        "dense:4x16,8x16,dtype=float64",
        *(["conv2d:1x6x6x4,3x3x4x8,layout=NHWC"] if engine == "metaschedule" else []),
        trials=2,
        engine=engine,
    )

    assert [w.reason for w in job.workloads if "reference" not in w.checks] == []
    assert [w.failures for w in job.workloads if "rejected" in w.failures] == []
    assert job.state == "succeeded"


def test_a_time_limit_still_resolves_every_workload(service, engine):
    layers = "dense:16x96,48x96", "dense:16x80,48x80"

    job = service.tune(*layers, trials=100_000, time_limit=0.01, engine=engine)

    assert job.state == "succeeded"
    assert all(0 < workload.trials < 50 and workload.checks for workload in job.workloads)


@pytest.mark.slow
def test_a_killed_worker_loses_no_trial_and_repeats_none(cluster, toolchain, engine):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=3)
    # A worker with a TVM of the user's own serves the engine that it has.
    own = ["--python", toolchain("cpu", engine).python]
    worker = cluster.start_worker(*own)
    assert list(cluster.client.workers()[0].engines) == [engine]
    job = cluster.client.submit(["dense:8x48,24x48"], trials=12, engine=engine)
    until(lambda: len(configs(cluster, job)) >= 3)

    worker.send_signal(signal.SIGKILL)
    before = configs(cluster, job)
    cluster.start_worker(*own)

    (workload,) = cluster.client.wait(job.id, timeout=120).workloads
    assert len(before) < workload.trials == 12
    assert configs(cluster, job)[: len(before)] == before
    assert "already stored" not in cluster.log("server")
    assert "reference" in workload.checks
