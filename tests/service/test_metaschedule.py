"""From apache-tvm's warnings to none, with the lines that the report prints."""

import contextlib
import io
import json
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tunehub
from tests.gpu_stand_in import RTX_3090
from tests.support.processes import Cluster
from tunehub_core.trials import DATABASE_FILES

WARNING = "Tuning record is not found for primfunc"
LAYERS = ["conv2d:1x8x12x12,16x8x3x3,padding=1", "dense:4x96,40x96"]
ENGINE = ["--engine", "metaschedule"]


on_both = pytest.mark.parametrize(
    "hub", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture(scope="module")
def hub(request, stand_in, tmp_path_factory):
    kind = getattr(request, "param", "cpu")
    gpu = stand_in(RTX_3090) if kind == "cuda" else None
    variables = gpu.variables if gpu else {}
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("metaschedule"))) as cluster:
        cluster.start_server()
        cluster.start_worker("--kind", kind, *ENGINE, **variables)
        cluster.kind, cluster.variables = kind, variables
        yield cluster
    assert not (gpu and gpu.events())


@pytest.fixture
def relax_build(hub, toolchain):
    def build(model, lines):
        chain, script = toolchain(hub.kind, "metaschedule"), "../support/relax_build.py"
        toolkit = next(chain.python.parents[1].glob("lib/*/site-packages")) / "nvidia/cu13"
        cuda = {"CUDA_PATH": str(toolkit), "LD_LIBRARY_PATH": str(toolkit / "lib")}
        cuda["TVM_CUDA_NVRTC_EXTRA_OPTS"] = f"--no-cache -I{toolkit}/include/cccl"
        done = subprocess.run(
            [chain.python, (Path(__file__).parent / script).resolve(), model, "out.npy"],
            env=chain.environment() | (cuda | hub.variables if hub.kind == "cuda" else {}),
            cwd=hub.folder,
            input=lines,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stderr.count(WARNING), np.load(hub.folder / "out.npy")

    return build


def printed_lines(done, status=0):
    assert done.returncode == status, done.stdout + done.stderr
    return "\n".join(re.findall(r"^    (.*)", done.stdout.split("Build with it")[1], re.M))


def untuned(lines):
    return re.sub(r"JSONDatabase\(.*", "MemoryDatabase()", lines)


@on_both
def test_a_model_goes_from_warnings_to_none(hub, models, relax_build):
    shutil.copy(models["mixed"], hub.folder)

    done = hub.run("tune", "mixed.onnx", *ENGINE, "--trials", 3, "-o", "model-db")

    # A GPU keeps the warning for TVM's own cumsum kernel, and the job is then partial.
    left = int(hub.kind == "cuda")
    lines = printed_lines(done, status=left)
    (before, expected), (after, found) = (relax_build("", text) for text in (untuned(lines), lines))
    assert before > after == left
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    job = hub.client.job(next(hub.client.jobs()).id)
    check = job.model.check
    assert (check.untuned_warnings, check.warnings, check.same_output) == (before, left, True)
    assert check.matches_onnxruntime
    assert {"fused_conv2d_add_relu", "matmul"} <= {w.operator.name for w in job.workloads}
    shares = [w.share for w in job.workloads]
    assert shares == sorted(shares, reverse=True)
    # Untuned, a CPU runs plain loops, which is far more than noise. A GPU has default schedules.
    assert check.speedup > 1 or hub.kind == "cuda"
    assert all({"picked", "schedule", "memory"} < set(w.checks) for w in job.workloads)


@on_both
def test_records_of_shapes_serve_the_fused_operators_of_a_model(hub, relax_build):
    trials = 4 if hub.kind == "cpu" else 12

    lines = printed_lines(hub.run("tune", *LAYERS, *ENGINE, "--trials", trials))

    before, expected = relax_build("layers", untuned(lines))
    after, found = relax_build("layers", lines)
    assert (before, after) == (2, 0)
    np.testing.assert_allclose(found, expected, atol=1e-4)

    pulled = hub.run("log", "pull", *ENGINE, "-o", "shared-db")
    assert pulled.returncode == 0, pulled.stderr
    warnings, found = relax_build("layers", lines.replace("tuned-db", "shared-db"))
    assert warnings == 0
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_over_http_the_database_is_a_zip(hub, tmp_path):
    job = hub.tune("dense:2x16,8x16", engine="metaschedule", trials=2)

    answer = hub.http.get(f"/v1/jobs/{job.id}/log")
    assert hub.client.job_database(job.id, tmp_path / "db") == 1

    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == {
            name: (tmp_path / "db" / name).read_bytes() for name in DATABASE_FILES
        }
    path, query = f"/v1/logs/{job.workloads[0].device}", {"engine": "metaschedule"}
    known = {"If-None-Match": hub.http.get(path, params=query).headers["ETag"]}
    assert hub.http.get(path, params=query, headers=known).status_code == 304
    assert hub.http.get(path).text == ""
    with pytest.raises(tunehub.InputError, match="job_database"):
        hub.client.job_log(job.id)


def test_a_pasted_warning_is_answered_with_send_the_model(hub):
    pasted = f"[09:47:44] meta_schedule.cc:142: Warning: {WARNING}: fused_conv2d_add_relu\n"

    done = hub.run("tune", "-", *ENGINE, stdin=pasted.encode())

    assert done.returncode == 2
    assert "Send the model" in done.stderr


@pytest.mark.parametrize(
    "workload",
    [
        {"op": "kernel", "name": "f", "tensors": [], "digest": "0", "source": ["0", "AAAA"]},
        {"op": "dense", "input": [2, 8], "weight": [8, 8], "source": ["0", "AAAA"]},
    ],
)
def test_no_request_can_carry_a_function(hub, workload):
    answer = hub.http.post("/v1/jobs", json={"engine": "metaschedule", "workloads": [workload]})

    assert answer.status_code == 422


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("unsupported", "Frobnicate"),
        ("external_in_a_node", "another file"),
        ("data_dependent", "its data"),
    ],
)
def test_a_model_that_cannot_be_tuned_says_why(hub, models, model, cause):
    job = hub.client.wait(hub.client.submit_model(models[model], engine="metaschedule").id)

    assert job.state == "failed"
    assert cause in job.model.reason


def test_a_target_may_be_a_dictionary(hub):
    (device,) = hub.client.devices()
    kind, option = device.target.split()[:2]
    target = json.dumps(dict([("kind", kind), option[1:].split("=")]))

    job = hub.tune("dense:2x16,8x16", engine="metaschedule", target=target, trials=2)

    assert job.workloads[0].target == f"{kind} {option}"
