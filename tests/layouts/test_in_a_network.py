"""The records' blocks in a real network, with plain Relay to count the changes of layout."""

import json

import pytest


@pytest.fixture(scope="module")
def network(in_toolchain):
    return lambda *arguments: json.loads(in_toolchain("../layouts/network.py", *arguments))


def test_the_shared_log_adds_no_change_of_layout_between_layers(service, network, tmp_path):
    model, client, target = tmp_path / "network.onnx", service.client, "llvm -mcpu=core-avx2"
    network("write", model)
    # Two of its layers come from a job that knows nothing of the network.
    service.tune("conv2d:1x24x40x40,96x24x1x1", "conv2d:1x80x20x20,32x80x1x1", target=target)

    job = client.wait(client.submit_model(model, trials=3, target=target).id, timeout=500)

    assert (job.model.check.warnings, job.model.check.matches_onnxruntime) == (0, True)
    assert [workload.new_trials for workload in job.workloads].count(0) == 2
    assert "tuned" in {workload.status for workload in job.workloads}
    (shared := tmp_path / "shared.log").write_text(client.device_log(job.devices[0], target=target))
    assert network("count", target, shared) == [2]  # the model's input and its output
    kernels = job.model.check.kernels
    assert {kernel.kind for kernel in kernels} == {"operator", "conversion", "fixed"}
    assert {k.label for k in kernels if k.kind == "operator"} == {w.label for w in job.workloads}
    assert sum(k.untuned_ms for k in kernels) == pytest.approx(job.model.check.untuned_ms)
    assert sum(k.tuned_ms for k in kernels) == pytest.approx(job.model.check.tuned_ms)
