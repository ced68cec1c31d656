"""Models as PyTorch 2.13 and ONNX Runtime's quantizer write them, from file to plain build."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tunehub import RequestError

EXPORTED = Path(__file__).parents[1] / "data/models"


@pytest.fixture(scope="module")
def hub(service, models):
    shutil.copytree(EXPORTED, service.folder, dirs_exist_ok=True)
    for name in ("misread", "int8_operator"):
        shutil.copy(models[name], service.folder)
    return service


def tune(hub, name, *options):
    """Gives the job, what was printed on one line, and the lines of Python in that."""
    done = hub.run("tune", f"{name}.onnx", "--trials", 1, *options)
    job = hub.client.job(next(hub.client.jobs()).id)
    assert (done.returncode == 0) == (job.state == "succeeded"), done.stdout + done.stderr
    lines = re.findall(r"^    (.*)", done.stdout.partition("Build with it")[2], re.M)
    return job, " ".join(done.stdout.split()), "\n".join(lines)


def assert_sound(job):
    checks = [job.model.check, *job.model.more_checks]
    assert all(checks), job.model.reason
    assert {(c.warnings, c.same_output, c.matches_onnxruntime) for c in checks} == {(0, True, True)}
    # Which of two tiny builds is faster depends on the machine.
    assert job.state == ("partial" if any(check.slower for check in checks) else "succeeded")


@pytest.fixture
def assert_builds(hub, in_toolchain):
    def build(name, lines, tolerance=1e-5):
        (hub.folder / f"{name}.onnx.py").write_text(lines)
        found = json.loads(in_toolchain("printed_build.py", hub.folder / f"{name}.onnx"))
        assert found["warnings"] == 0
        assert found["error"] < tolerance

    return build


@pytest.mark.parametrize(
    ("name", "rewritten", "tolerance"),
    [
        ("default-export", ["ReduceMean"], 1e-5),
        ("squeeze-excite", ["ReduceMean"], 1e-5),
        ("dynamic-int8", ["MatMulInteger"], 1e-2),
    ],
)
def test_what_tvm_misreads_comes_back_rewritten(hub, assert_builds, name, rewritten, tolerance):
    job, printed, lines = tune(hub, name, "-o", "out.log")

    assert_sound(job)
    assert job.model.rewritten == rewritten
    assert "agrees with ONNX Runtime" in printed
    assert "onnx.load('out.onnx')" in lines
    assert_builds(name, lines, tolerance)
    as_floats = all(workload.operator.dtype == "float32" for workload in job.workloads)
    assert ("tuned as float32" in printed) == (as_floats and name == "dynamic-int8")


def test_a_rewritten_model_never_replaces_the_users_own(hub):
    _, printed, _ = tune(hub, "squeeze-excite", "-o", "squeeze-excite.log")

    name = "squeeze-excite.onnx"
    assert (hub.folder / name).read_bytes() == (EXPORTED / name).read_bytes()
    assert "and squeeze-excite-2.onnx, the model that it is for" in printed


@pytest.mark.parametrize(("name", "tolerance"), [("bilinear", 1e-5), ("int8_operator", 2e-2)])
def test_the_printed_lines_have_what_llvm_needs(hub, assert_builds, name, tolerance):
    job, _, lines = tune(hub, name, "-o", "llvm.log")

    assert_sound(job)
    assert ("tir.disable_cse_tir" in lines) == (name == "bilinear")
    assert_builds(name, lines, tolerance)
    assert not (hub.folder / "llvm.onnx").exists()
    with pytest.raises(RequestError, match="no rewritten model"):
        hub.client.job_model(job.id, hub.folder / "llvm.onnx")


def test_a_quantized_model_that_is_tuned_as_float32_says_so(hub):
    job, printed, _ = tune(hub, "qdq", "--input-shape", "batch=1")

    assert_sound(job)
    assert "tuned as float32" in printed
    assert "QOperator" in printed


def test_a_model_with_no_template_is_pointed_to_the_engine_that_takes_it(hub):
    job, printed, _ = tune(hub, "conv1d")

    assert job.state == "failed"
    assert "no template on this target for conv1d" in printed
    assert "--engine metaschedule" in job.model.reason

    job, _, _ = tune(hub, "conv1d", "--engine", "metaschedule")
    assert_sound(job)


def test_several_sizes_of_a_named_dimension_go_into_one_log(hub, assert_builds):
    job, printed, lines = tune(hub, "open-batch", "--input-shape", "batch=1,8")

    assert_sound(job)
    (first,), (second,) = job.model.inputs.values(), job.model.more_inputs[0].values()
    assert (first[0], second[0]) == (1, 8)
    assert printed.count("agrees with ONNX Runtime") == 2
    assert_builds("open-batch", f"{lines}\n{lines.replace(str(first), str(second))}")


@pytest.mark.parametrize("engine", ["autotvm", "metaschedule"])
def test_a_misread_model_does_not_succeed_and_the_node_is_named(hub, engine):
    job, printed, _ = tune(hub, "misread", "--engine", engine, "-o", engine)

    assert (job.state, job.model.check.matches_onnxruntime) == ("partial", False)
    assert job.model.check.same_output
    assert "The first node that differs is Resize 'shrink'" in printed
