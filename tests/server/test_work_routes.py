"""The workers' frequent routes: their statuses, and that each can be repeated."""

import json

from tests.faults.scripted import TEMPLATE, ScriptedWorker, candidate


def test_a_repeated_request_gets_the_same_answer(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    worker = ScriptedWorker(cluster)
    cluster.client.submit(["dense:1x8,8x8"], trials=4)
    worker.end(worker.take(), templates=[TEMPLATE])
    round_ = worker.take()
    step, task = f"/rounds/{round_['id']}", round_["task"]["id"]
    requests = [
        (200, f"{step}/claim", {"worker": worker.id}),
        (409, f"{step}/claim", {"worker": "another"}),
        (204, f"/tasks/{task}/trials", worker.delivery([0])),
        (200, f"{step}/reservations", {"candidates": [candidate(1)], "cursor": 0}),
        (422, f"{step}/reservations", {"candidates": [], "cursor": -1}),
        (404, f"/tasks/{task + 1}/trials", worker.delivery([1])),
        (422, f"/tasks/{2**64}/trials", worker.delivery([1])),
        (200, f"/workers/{worker.id}/heartbeat", {"round": "gone"}),
        (404, "/workers/nobody/heartbeat", {}),
        (404, "/rounds/gone/result", {"kind": "search"}),
        (422, f"{step}/result", {"kind": "plan", "templates": [TEMPLATE]}),
        (422, "/workers", worker.hello | {"protocol": 1}),
    ]

    for status, path, body in requests:
        first, second = (
            worker.http.post(path, content=json.dumps(body), headers={"Content-Type": media_type})
            for media_type in ("application/json", "application/json; charset=utf-8")
        )
        assert (first.status_code, second.status_code) == (status, status), path
        assert first.content == second.content
