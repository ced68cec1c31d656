"""GPU workers from REST through Redis and tvm.rpc to a log, on the stand-in and on PoCL."""

import numpy as np
import pytest

from tests.gpu_stand_in import GTX_1080_TI, MI50, RTX_3090, RX_7900_XTX
from tests.support.logged import dense_key, entries, line
from tests.support.marks import slow
from tests.trust.plants import stored_trials

DIRECT, WINOGRAD = "conv2d_nchw.cuda", "conv2d_nchw_winograd.cuda"
NAMES = {
    RTX_3090: "cuda-rtx-3090",
    GTX_1080_TI: "cuda-gtx-1080-ti",
    MI50: "rocm-gfx906-instinct-mi50-60cu",
    RX_7900_XTX: "rocm-gfx1100-radeon-rx-7900-xtx-48cu",
}


def on(*cards):
    return pytest.mark.parametrize("hub", cards, indirect=True, ids=lambda c: NAMES.get(c, c))


def templates(hub, job):
    return {entry["input"][1] for entry in entries(hub.client.job_log(job.id))}


@on(*slow("opencl"), RTX_3090, MI50)
def test_the_warnings_go_and_the_result_stays(hub, user_build):
    (device,) = hub.client.devices()
    printed, _ = user_build("conv_and_dense", device.target, **hub.variables)
    assert printed.count("Cannot find tuning records") == 2

    job = hub.tune(build_output=printed, trials=4)

    assert job.state == "succeeded", [workload.reason for workload in job.workloads]
    assert [(w.operator.op, w.device, w.trials, w.reason) for w in job.workloads] == [
        ("conv2d", device.name, 4, None),
        ("dense", device.name, 4, None),
    ]
    assert not {"rejected", "too_fast", "run_failed"} & {
        f for w in job.workloads for f in w.failures
    }
    assert {DIRECT, WINOGRAD} < templates(hub, job)
    _, on_cpu = user_build("conv_and_dense", "llvm")
    lines = hub.client.job_log(job.id).splitlines(keepends=True)
    # Without the other's record, TVM must take each of the two templates, whichever is faster.
    for left_out in (DIRECT, WINOGRAD) if hub.gpu else (WINOGRAD,):
        log = hub.folder / "tuned.log"
        log.write_text("".join(text for text in lines if left_out not in text))
        printed, tuned = user_build("conv_and_dense", device.target, log, **hub.variables)
        assert "Cannot find" not in printed
        np.testing.assert_allclose(tuned, on_cpu, atol=1e-5)
    assert not (hub.gpu and hub.gpu.events())


@on(*slow("opencl"), RTX_3090, *slow(MI50))
def test_winograd_depthwise_and_grouped(hub):
    job = hub.tune(
        "conv2d:1x4x6x6,4x4x3x3,padding=1",
        "conv2d:1x8x6x6,8x1x3x3,groups=8",
        "conv2d:1x8x6x6,8x4x3x3,groups=2",
        trials=2,
    )

    assert job.state == "succeeded", [workload.reason for workload in job.workloads]
    grouped = {"depthwise_conv2d_nchw.cuda", "group_conv2d_nchw.cuda"}
    assert templates(hub, job) == {DIRECT, WINOGRAD, *grouped}


# PoCL has no float16.
@on(RTX_3090, *slow(MI50))
def test_float16(hub):
    job = hub.tune(
        "conv2d:1x8x6x6,8x8x3x3,dtype=float16", "dense:4x24,8x24,dtype=float16", trials=2
    )

    assert job.state == "succeeded", [workload.reason for workload in job.workloads]
    assert not [workload for workload in job.workloads if "rejected" in workload.failures]


@on(RTX_3090)
@pytest.mark.parametrize(
    ("layer", "template"),
    [
        ("dense:32x64,64x64,dtype=float16", "dense_tensorcore.cuda"),
        ("conv2d:16x4x4x16,1x1x16x16,layout=NHWC,dtype=float16", "conv2d_nhwc_tensorcore.cuda"),
        ("batch_matmul:2x32x32,2x32x32,dtype=float16", "batch_matmul_tensorcore.cuda"),
        pytest.param(
            "batch_matmul:2x32x32,2x32x32,dtype=int8",
            "batch_matmul_tensorcore.cuda",
            marks=pytest.mark.slow,
        ),
        ("conv2d:1x16x8x8,16x16x1x1,dtype=int8", "conv2d_NCHWc_int8.cuda"),
        ("dense:4x64,36x64,dtype=int8", "dense_int8.cuda"),
    ],
)
def test_tensor_cores_and_dp4a_are_kept_unless_they_are_beaten(hub, layer, template):
    job = hub.tune(layer, trials=3)

    (workload,) = job.workloads
    records = {e["input"][1]: e["result"][0][0] for e in entries(hub.client.job_log(job.id))}
    assert template in records
    assert workload.template == min(records, key=records.get)
    assert workload.fallback_ms  # so there was an untuned build to beat
    assert "reference" in workload.checks
    assert not {"rejected", "too_fast", "run_failed"} & set(workload.failures)
    is_bare = "cannot fuse those with batch_matmul_tensorcore" in (workload.reason or "")
    assert is_bare == layer.startswith("batch_matmul")


@on(RTX_3090)
def test_a_template_with_no_sound_config_is_named(hub):
    job = hub.tune("conv2d:1x4x4x4,4x4x3x3,padding=1,dtype=int8", trials=2)

    assert job.state == "succeeded"
    assert f"No config of {WINOGRAD} passed" in job.workloads[0].reason
    assert "outputs are wrong" in job.workloads[0].reason
    assert WINOGRAD not in templates(hub, job)


@on(*slow(RTX_3090))
def test_the_stand_in_sums_over_threads_that_fill_no_whole_warp(hub, user_build):
    target = hub.client.devices()[0].target
    key = dense_key("dense_small_batch.gpu", rows=1, features=392)
    (log := hub.folder / "98.log").write_text(line(key, [["tile_k", "sp", [-1, 98]]], target))

    printed, found = user_build("conv_and_dense", target, log, **hub.variables)

    assert "dense_small_batch" not in printed
    np.testing.assert_allclose(found, user_build("conv_and_dense", "llvm")[1], atol=1e-5)


@on(*slow(RTX_3090))
def test_a_model_is_tuned_and_checked(hub, models):
    job = hub.client.wait(hub.client.submit_model(models["mixed"], trials=1).id, timeout=500)

    assert (job.model.check.warnings, job.model.check.same_output) == (0, True), job.model.reason
    assert not hub.gpu.events()


@on(*slow(RX_7900_XTX, GTX_1080_TI))
def test_a_wave32_card_and_one_that_needs_cuda_12(hub, user_build):
    (device,) = hub.client.devices()

    job = hub.tune("conv2d:1x16x14x14,8x16x3x3,padding=1", "dense:4x64,36x64,dtype=int8", trials=2)

    assert (device.name, "-thread_warp_size=32" in device.target) == (NAMES[hub.gpu.card], True)
    assert job.state == "succeeded", [workload.reason for workload in job.workloads]
    assert {trial["outcome"] for trial in stored_trials(hub, job)} == {"ok"}
    assert {DIRECT, WINOGRAD} < templates(hub, job)
    if device.kind == "rocm":
        # With the target that the report prints. The model's softmax sums across a wavefront.
        (log := hub.folder / "tuned.log").write_text(hub.client.job_log(job.id))
        _, found = user_build("conv_and_dense", job.workloads[0].target, log, **hub.variables)
        np.testing.assert_allclose(found, user_build("conv_and_dense", "llvm")[1], atol=1e-5)
    # MetaSchedule's wheel has no ROCm runtime, and needs CUDA 13.
    assert list(hub.client.workers()[0].engines) == ["autotvm"]
