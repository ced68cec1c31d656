"""A job's blocks in a real network, with plain Relay to count the changes of layout."""

import json
import math

import pytest

from tunehub_core.layouts.graph import Graph
from tunehub_worker.layouts.solver import conversions_of


@pytest.fixture(scope="module")
def network(in_toolchain):
    return lambda *arguments: json.loads(in_toolchain("../layouts/network.py", *arguments))


def test_the_conversions_that_are_counted_are_those_that_relay_makes(network):
    found = network("vary", "llvm", "8")

    graph = Graph.model_validate(found["graph"])
    (joined,) = (tensor for tensor in graph.tensors if tensor.joined_channels)
    alike = []
    for build in found["builds"]:
        choice = dict(enumerate(build["choice"]))
        counted = [math.prod(c.shape) * times for c, times in conversions_of(graph, choice)]
        alike.append(choice[joined.source][1] == choice[joined.readers[0].layer][1])
        if alike[-1]:
            assert sorted(counted) == build["changes"]
        else:  # the concatenation may be counted once too often
            assert sum(counted) - sum(build["changes"]) in (0, 80 * 20 * 20)
    assert set(alike) == {True, False}


def test_a_job_has_fewer_changes_of_layout_than_its_operators_own_winners(
    service, network, tmp_path
):
    model, client = tmp_path / "network.onnx", service.client
    network("write", model)

    job = client.wait(client.submit_model(model, trials=8).id, timeout=500)

    assert (job.model.check.warnings, job.model.check.matches_onnxruntime) == (0, True)
    # From a log of all trials, TVM takes each operator's fastest.
    (winners := tmp_path / "winners.log").write_text(client.job_log(job.id, all_trials=True))
    (together := tmp_path / "together.log").write_text(client.job_log(job.id))
    ours, theirs = network("count", job.workloads[0].target, together, winners)
    assert job.model.check.layout_changes <= ours < theirs
    kernels = job.model.check.kernels
    assert {kernel.kind for kernel in kernels} == {"operator", "conversion", "fixed"}
    assert {k.label for k in kernels if k.kind == "operator"} == {w.label for w in job.workloads}
    assert sum(k.untuned_ms for k in kernels) == pytest.approx(job.model.check.untuned_ms)
    assert sum(k.tuned_ms for k in kernels) == pytest.approx(job.model.check.tuned_ms)


def test_layers_in_one_job_meet_and_the_same_job_again_costs_nothing(service):
    layers = ["conv2d:1x8x30x30,48x8x1x1", "conv2d:1x48x30x30,8x48x1x1"]

    first, second = (service.tune(*layers, trials=3) for _ in range(2))

    assert (first.state, second.state) == ("succeeded", "succeeded")
    chosen = service.query("SELECT passes, is_final FROM layout_choices WHERE job_id = ?", first.id)
    assert chosen[0][0] > 1 == chosen[0][1]
    assert [workload.new_trials for workload in second.workloads] == [0, 0]
    logs = (service.client.job_log(job.id).splitlines() for job in (first, second))
    before, after = ([json.loads(line)["config"] for line in log] for log in logs)
    assert before == after
