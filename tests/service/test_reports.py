"""Inputs with which TuneHub once wrote a record for the wrong thing, or turned a user away."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tunehub
from tests.support.logged import entries
from tests.support.processes import until
from tunehub._cli import app
from tunehub_core.build_output import read_build_output
from tunehub_core.targets import parse_target
from tunehub_core.targets.devices import Device

REPORTS = Path(__file__).parents[1] / "data/reports"
DENSE, HASWELL = "dense:8x64,32x64", "llvm -mcpu=haswell"


def report(name):
    return (REPORTS / name).read_text()


def inspect(name, *options):
    """The workloads, and all that is said about the input."""
    source = name if ":" in name else str(REPORTS / name)
    found = json.loads(CliRunner().invoke(app, ["inspect", source, "--json", *options]).stdout)
    return found["workloads"], " ".join(problem["message"] for problem in found["problems"])


def templates(log):
    return {entry["input"][1] for entry in entries(log)}


def test_a_library_keeps_its_operator(service):
    conv, with_cblas = "conv2d:1x4x4x4,4x4x1x1", f"{HASWELL} -libs=cblas"
    device = service.tune(DENSE, target=HASWELL, trials=1).workloads[0].device

    job = service.tune(DENSE, conv, target=with_cblas, trials=1)

    assert job.workloads[0].status == "skipped"
    assert "CBLAS keeps this operator" in job.workloads[0].reason
    assert templates(service.client.job_log(job.id)) == {"conv2d_NCHWc.x86"}
    assert templates(service.client.device_log(device, target=with_cblas)) == {"conv2d_NCHWc.x86"}
    assert "dense_pack.x86" in templates(service.client.device_log(device, target=HASWELL))
    assert not inspect(DENSE, "--target", with_cblas)[0][0]["tunable"]
    with pytest.raises(tunehub.RequestError, match="CBLAS keeps"):
        service.client.submit(DENSE, target=with_cblas)


def test_a_library_keeps_its_operator_in_a_model(service, models):
    job = service.client.submit_model(
        models["classifier"],
        input_shapes={"x": (1, 16, 28, 28)},
        target="llvm -libs=cblas",
        trials=1,
    )
    workloads = until(lambda: service.client.job(job.id).workloads)
    service.client.cancel(job.id)

    skipped = {w.label.partition(":")[0] for w in workloads if w.status == "skipped"}
    assert skipped == {"dense"}


def test_an_arm_build_is_tuned_for_x86_under_x86s_templates(service):
    job = service.tune(build_output=report("raspberry-pi.txt"), target=HASWELL, trials=1)

    assert (job.state, job.total) == ("succeeded", 2)
    log = service.client.job_log(job.id)
    assert all(template.endswith(".x86") for template in templates(log))
    assert {entry["input"][0] for entry in entries(log)} == {HASWELL}
    assert "Keep the log out of the Arm build" in job.remarks[0].message


def test_arms_templates_are_not_timed_on_x86(service):
    (workload,), _ = inspect("arm-template-on-x86.txt", "--target", "llvm")
    assert "is written for an Arm CPU" in workload["reason"]

    (skipped,) = service.tune(build_output=report("arm-template-on-x86.txt"), trials=1).workloads
    assert (skipped.status, skipped.trials) == ("skipped", 0)
    assert "is written for an Arm CPU" in skipped.reason

    key_alone = report("raspberry-pi.txt").splitlines()[3]
    job = service.tune(build_output=key_alone, trials=1)
    assert (job.state, templates(service.client.job_log(job.id))) == (
        "succeeded",
        {"conv2d_NCHWc.x86"},
    )

    waiting = service.client.submit(DENSE, target="llvm -device=arm_cpu")
    assert "is not an Arm CPU" in waiting.waiting_for
    service.client.cancel(waiting.id)


def test_what_an_earlier_release_timed_for_arm_on_x86_is_not_served(service):
    device = (
        service.tune("dense:3x5,7x5", target="llvm -mcpu=nehalem", trials=1).workloads[0].device
    )
    assert "nehalem" in service.client.device_log(device)

    service.change("UPDATE tasks SET target = 'llvm -device=arm_cpu' WHERE target LIKE '%nehalem'")

    assert "arm_cpu" not in service.client.device_log(device)
    assert service.client.device_log(device, target="llvm -device=arm_cpu") == ""


def test_pocl_leaves_other_makers_gpus_waiting_and_tunes_a_deformable_conv(service, toolchain):
    toolchain("opencl")
    service.start_worker("--kind", "opencl")
    names = ["mali-on-another-gpu.txt", "adreno-rewritten-layout.txt"]
    mali, adreno = (service.client.submit(build_output=report(name)) for name in names)

    job = service.tune(build_output=report("deformable-conv-opencl.txt"), trials=1)

    assert job.state == "succeeded"
    for other, words in [(mali, "is not a Mali GPU"), (adreno, "is not an Adreno GPU")]:
        assert words in service.client.job(other.id).waiting_for
        assert [(w.device, w.trials) for w in service.client.cancel(other.id).workloads] == [
            (None, 0)
        ]


@pytest.mark.parametrize(
    ("model", "runs"),
    [
        ("Mali-G52 r1p0", ["mali", "bifrost"]),
        ("QUALCOMM Adreno(TM) 640", ["adreno"]),
        ("Intel(R) UHD Graphics 620", ["intel_graphics"]),
        ("pthread-Intel(R) Xeon(R) Processor", []),
        ("NVIDIA H100", []),
    ],
)
def test_a_makers_templates_go_to_its_own_gpus(model, runs):
    gpu = Device(name="gpu", kind="opencl", model=model, target="opencl")
    makers = ["mali", "bifrost", "adreno", "intel_graphics"]

    assert [m for m in makers if not gpu.why_not(parse_target(f"opencl -device={m}"))] == runs
    assert not gpu.why_not(parse_target("opencl"))


def test_a_record_does_not_claim_the_model_that_the_build_named():
    text = report("conv3d-cuda-to-cpu.txt").replace("sm_80", "sm_80 -model=a100")

    assert {finding.printed_target for finding in read_build_output(text).findings} == {
        "cuda -keys=cuda,gpu -arch=sm_80 -max_num_threads=1024 -thread_warp_size=32"
    }


def test_cudas_operators_are_tunable_under_x86s_templates():
    workloads, _ = inspect("conv3d-cuda-to-cpu.txt", "--target", "llvm")

    assert [(w["key"][0], w["tunable"]) for w in workloads] == [
        ("conv3d_ncdhw.x86", True),
        ("conv2d_NCHWc.x86", True),
    ]


@pytest.mark.parametrize(
    ("name", "count"), [("adreno-rewritten-layout.txt", 1), ("raspberry-pi.txt", 2)]
)
def test_a_rewritten_layout_is_no_second_workload(name, count):
    workloads, said = inspect(name)

    assert [workload["tunable"] for workload in workloads] == [True] * count
    assert not said


@pytest.mark.parametrize("target", report("targets-tvm-accepts.txt").splitlines())
def test_a_target_that_tvm_takes_is_taken(target):
    (workload,), _ = inspect(DENSE, "--target", target)

    assert workload["tunable"]


@pytest.mark.parametrize("name", ["ansor-warning.txt", "ansor-log.json"])
def test_the_auto_scheduler_is_named(name):
    workloads, said = inspect(name)

    assert not workloads
    assert "auto-scheduler" in said
    assert "--engine metaschedule" in said
    assert "DEBUG" not in said


def test_nhwc_on_x86_is_explained():
    workloads, said = inspect("nhwc-on-x86.txt")

    assert [workload["key"][0] for workload in workloads] == ["dense_pack.x86"]
    assert "NHWC convolutions, for which x86 has no template" in said
    assert "ConvertLayout" in said
