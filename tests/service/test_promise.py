"""From a real build's warnings to a log that silences them, through Redis, RQ and tvm.rpc."""

import json

import numpy as np
import pytest


def test_the_warnings_go_and_the_result_stays(service, user_build):
    target = service.client.devices()[0].target
    printed, untuned = user_build("small", target)
    assert printed.count("Cannot find tuning records") == 6  # each operator, and its rewritten key

    done = service.run("tune", "-", "--trials", 8, "--json", stdin=printed.encode())

    assert done.returncode == 0, done.stderr
    job = json.loads(done.stdout)
    assert len(job["workloads"]) == 3
    for workload in job["workloads"]:
        assert 1 < workload["trials"] <= 8  # with its blocks given, a layer may have fewer
        is_slower = workload["best_ms"] > workload["fallback_ms"]
        assert is_slower == ("saves a conversion" in (workload["reason"] or ""))
        assert workload["checks"] == ["picked", "reference", "memory", "retimed"]
    log = service.folder / "tuned.log"
    printed, tuned = user_build("small", target, log)
    assert "Cannot find" not in printed
    np.testing.assert_allclose(tuned, untuned, atol=1e-4)


@pytest.mark.slow
def test_any_other_built_in_template_is_tuned(service, user_build):
    target = service.client.devices()[0].target
    printed, untuned = user_build("others", target)

    job = service.tune(build_output=printed, trials=3)

    assert job.state == "succeeded"
    checks = {workload.template: workload.checks for workload in job.workloads}
    assert "reference" in checks["batch_matmul.x86"]
    assert checks["conv3d_ncdhw.x86"] == ["picked", "reference", "memory", "retimed"]
    log = service.folder / "others.log"
    log.write_text(service.client.job_log(job.id))
    printed, tuned = user_build("others", target, log)
    assert "Cannot find" not in printed
    np.testing.assert_allclose(tuned, untuned, atol=1e-4)


def test_every_template_is_tried_and_the_fallback_first(service):
    job = service.tune("dense:4x48,16x48", trials=8)

    trials = map(json.loads, service.client.job_log(job.id, all_trials=True).splitlines())
    assert {trial["input"][1] for trial in trials} == {"dense_pack.x86", "dense_nopack.x86"}


def test_with_nothing_better_the_fallback_is_published_in_full(service):
    job = service.tune("conv2d:1x8x10x10,8x8x3x3", trials=1)

    assert (job.state, job.workloads[0].status, job.workloads[0].speedup) == (
        "succeeded",
        "fallback",
        1,
    )
    (record,) = map(json.loads, service.client.job_log(job.id).splitlines())
    knobs = [name for name, _, _ in record["config"]["entity"]]
    assert knobs == ["tile_ic", "tile_oc", "tile_ow", "unroll_kw"]


def test_a_workload_that_cannot_be_tuned_gets_its_reason_and_the_rest_goes_on(service):
    own = "Cannot find config for target=llvm, workload=('my_op', 8, 128). A fallback"
    target = service.client.devices()[0].target

    job = service.tune(
        "conv2d:1x8x8x4,3x3x4x4,layout=NHWC",
        "dense:2x8,8x8",
        build_output=own,
        target=target,
        trials=1,
    )

    assert job.state == "partial"
    assert [w.status for w in job.workloads] == ["skipped", "failed", "fallback"]
    assert "my_op" in job.workloads[0].reason
    assert "without an AutoTVM template" in job.workloads[1].reason
