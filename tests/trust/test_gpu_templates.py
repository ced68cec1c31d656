"""The GPU templates, run by PoCL and checked by Oclgrind."""

import contextlib
import json

import pytest

from tests.support.processes import Cluster
from tests.trust.plants import Plants, stored_trials

WINOGRAD = "conv2d_nchw_winograd.cuda"


@pytest.fixture(scope="module")
def planted(tmp_path_factory, toolchain):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("opencl"))) as cluster:
        cluster.start_server()
        plants = Plants(cluster, toolchain("opencl"))
        plants.start_worker("--kind", "opencl", OCL_ICD_VENDORS="/etc/OpenCL/vendors/pocl.icd")
        yield cluster, plants


@pytest.mark.slow
def test_int8_winograd_is_caught_with_nothing_planted(planted):
    cluster, plants = planted
    plants.set()

    job = cluster.tune("conv2d:1x4x4x4,4x4x3x3,padding=1,dtype=int8", trials=2)

    (winograd,) = (t for t in stored_trials(cluster, job) if t["template"] == WINOGRAD)
    assert winograd["outcome"] == "rejected"
    assert "outputs are wrong" in winograd["error"]
    assert job.state == "succeeded"
    records = map(json.loads, cluster.client.job_log(job.id).splitlines())
    assert [record["input"][1] for record in records] == ["conv2d_nchw.cuda"]


def test_oclgrind_passes_a_sound_record(planted):
    cluster, plants = planted
    plants.set()

    job = cluster.tune("dense:2x16,4x16", trials=1)

    assert job.workloads[0].checks == ["picked", "reference", "memory", "sanitizer", "retimed"]


def test_oclgrind_catches_an_overrun_that_no_guard_zone_can_see(planted):
    cluster, plants = planted
    plants.set(rest="fused:overrun")

    job = cluster.tune("dense:2x16,8x16", trials=1)

    assert job.state == "failed"
    assert "the sanitizer found: Invalid write of size 4" in job.workloads[0].reason
    assert cluster.client.job_log(job.id) == ""
