"""What the server does with the records of `relax`. The workers are scripted."""

import json

from tests.faults import scripted
from tests.faults.scripted import ScriptedWorker

LAYER = "dense:4x8,8x8"
WORKLOAD = {"op": "dense", "input": [4, 8], "weight": [8, 8]}
TARGET = {"target": "llvm", "engine": "relax"}


def test_a_record_outlives_its_tvm_goes_to_the_nearest_device_and_can_be_withdrawn(
    cluster, monkeypatch
):
    key = ["scripted", {"workload": WORKLOAD, "version": 1}]
    monkeypatch.setitem(scripted.TEMPLATE, "key", key)
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    for version in ("0.27.0", "0.28.0"):
        worker = ScriptedWorker(cluster, "llvm-1t", engine="relax", version=version, threads=1)
        job = cluster.client.submit([LAYER], engine="relax", trials=1, again=True)
        worker.finish(cluster.client, job)
        worker.http.delete(f"/workers/{worker.id}")
    # It has the threads that are asked for, and a worker, but only for another engine.
    ScriptedWorker(cluster, "llvm-8t", threads=8)

    answer = cluster.http.get("/v1/logs", params={**TARGET, "threads": 8})

    assert answer.headers["TuneHub-Device"] == "llvm-1t"
    record = {"kernel": "scripted", "version": 1, "knobs": {"n": 0}, "seconds": 1e-3}
    assert json.loads(answer.text) == {"workload": WORKLOAD, **record}

    cluster.client.withdraw(LAYER, device="llvm-1t", engine="relax")

    assert cluster.http.get("/v1/logs", params=TARGET).text == ""
    assert cluster.client.job_log(job.id) == ""
