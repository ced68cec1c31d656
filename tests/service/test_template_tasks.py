"""Tasks that ccab125 stored as plain templates now belong to their operators."""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.logged import entries, tensor

DATA = Path(__file__).parents[1] / "data" / "template_tasks"
LOGS = json.loads((DATA / "logs.json").read_text())
CONV3D = "conv3d:1x2x3x4x4,2x2x3x3x3,padding=1"
CONV1D = "conv1d:1x2x8,2x2x3,padding=1"
TRANSPOSE = "conv2d_transpose:1x2x3x3,2x2x3x3,stride=2,padding=1,output_padding=1"
X86 = ["conv3d_ncdhw.x86", tensor(1, 2, 3, 4, 4), tensor(2, 2, 3, 3, 3)]


@pytest.fixture
def stored(cluster):
    cluster.data_dir.mkdir()
    store = gzip.decompress((DATA / "tunehub.db.gz").read_bytes())
    (cluster.data_dir / "tunehub.db").write_bytes(store)
    return cluster


@pytest.fixture
def upgraded(stored):
    stored.start_server()
    return stored


def test_records_are_served_and_answer_new_jobs_with_no_worker(upgraded):
    assert upgraded.query("PRAGMA foreign_key_check") == []
    assert upgraded.query("SELECT COUNT(*) FROM trials") == [(12,)]
    for path, then in LOGS.items():
        # Its imports were served unchecked, and now those must be asked for.
        now = upgraded.http.get(path, params={"unchecked": True} if "/logs/" in path else None).text
        now = now.replace(', "unchecked": true', "")
        # A job for one template of a conv3d now also gets the record of its sibling.
        assert now == then if "/logs/" in path else set(then.split("\n")) <= set(now.split("\n"))

    for layers, target in (([CONV3D], "llvm"), ([CONV1D, TRANSPOSE], "opencl")):
        job = upgraded.client.submit(layers, target=target, trials=2)
        assert job.state == "succeeded"
        assert {(w.trials, w.new_trials) for w in job.workloads} == {(2, 0)}

    # Relay never makes this direct TOPI call, so it is still a plain template.
    key = [*X86, 1, 1, 1, 1, "float32"]
    request = {"workloads": [{"op": "template", "key": key}], "target": "llvm", "trials": 2}
    job = upgraded.http.post("/v1/jobs", json=request).json()
    assert (job["state"], job["workloads"][0]["operator"]["op"]) == ("succeeded", "template")
    (record,) = entries(upgraded.client.job_log(job["id"]))
    assert record["input"][1:3] == [key[0], key[1:]]
    assert upgraded.query("SELECT COUNT(*) FROM tasks") == [(5,)]


def test_the_templates_of_one_conv3d_become_one_task(upgraded, toolchain):
    toolchain("opencl")
    upgraded.start_worker("--kind", "opencl", TUNEHUB_DEVICE_NAME="opencl-released")

    (workload,) = upgraded.tune(CONV3D, target="opencl", trials=4).workloads

    assert (workload.trials, workload.new_trials) == (4, 0)
    assert "reference" in workload.checks
    first = "SELECT name FROM templates WHERE position = 0 AND name LIKE 'conv3d%cuda'"
    assert upgraded.query(first) == [("conv3d_ncdhw.cuda",)]
    log = entries(upgraded.client.device_log("opencl-released"))
    assert len({str(record["input"][1:3]) for record in log}) == len(log) >= 3
    assert not any(record.get("imported") for record in log)


@pytest.mark.parametrize(("line", "op"), [(1, "conv1d"), ("NULL", "template")])
def test_a_waiting_workload_gets_its_operator_if_tvm_printed_its_key(stored, line, op):
    never_run = "replace(operator, '[1,2,8]', '[1,2,9]')"
    stored.change(f"UPDATE workloads SET operator = {never_run}, line = {line} WHERE open")

    stored.start_server()

    (waiting,) = [job for job in stored.client.jobs() if not job.finished]
    assert stored.client.job(waiting.id).workloads[0].operator.op == op
