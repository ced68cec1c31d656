"""The client of the last release can read every answer. Its models' schemas are in tests/data."""

import json
from pathlib import Path

import jsonschema_rs

import tunehub
from tests.faults.scripted import ScriptedWorker
from tunehub_core.operators import REGISTRY

RELEASED = json.loads((Path(__file__).parents[1] / "data/released_answers.json").read_text())


def check(name, answer):
    jsonschema_rs.validate(RELEASED | {"$ref": f"#/$defs/{name}"}, answer)


def test_no_field_has_gained_a_value():
    for model in (tunehub.Job, tunehub.DeviceStatus, tunehub.WorkerStatus, tunehub.ImportReport):
        schema = model.model_json_schema(mode="serialization")
        for name, now in ({model.__name__: schema} | schema.get("$defs", {})).items():
            for field, then in RELEASED["$defs"].get(name, {}).get("properties", {}).items():
                assert now["properties"][field].get("enum") == then.get("enum"), (name, field)


def test_it_reads_a_sick_worker_and_a_job_of_every_operator(hub):
    layers = [operator.example for operator in REGISTRY.values()]
    jobs = [hub.client.submit(layers), hub.client.submit(layers, target="cuda")]
    waiting = [hub.http.get(f"/v1/jobs/{job.id}").json() for job in jobs]
    worker = ScriptedWorker(hub)
    done = worker.finish(hub.client, hub.client.submit(layers, trials=1, priority=1))
    worker.post(f"/workers/{worker.id}/heartbeat", sick=True, error="TMPDIR is full")

    for job in [*waiting, hub.http.get(f"/v1/jobs/{done.id}").json()]:
        check("Job", job)
    lists = {"JobSummary": "jobs", "DeviceStatus": "devices", "WorkerStatus": "workers"}
    for name, path in lists.items():
        check(name, hub.http.get(f"/v1/{path}").json()["items"][0])
    assert [workload.operator.op for workload in done.workloads] == [*REGISTRY]
    assert waiting[1]["workloads"][-1]["operator"]["key"][0] == "conv3d_ncdhw.cuda"
    assert hub.client.workers()[0].sick
