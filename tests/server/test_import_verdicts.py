"""An imported record is served only with a verdict, or where no worker could give one."""

import json

import pytest

from tests.faults.scripted import ScriptedWorker
from tests.support.logged import GPU_KNOBS, conv_key, dense_key, dense_line, entries, line
from tests.support.processes import until

DEVICE, PACK = "llvm-scripted", "dense_pack.x86"


def push(cluster, log, device=DEVICE):
    answer = cluster.http.post("/v1/logs", params={"device": device}, content=log)
    return answer.raise_for_status().json()


def claims(cluster, device=DEVICE, **query):
    log = cluster.http.get(f"/v1/logs/{device}", params=query).text
    return [entry["result"][0][0] for entry in entries(log)]


def status(cluster, device=DEVICE):
    return cluster.http.get(f"/v1/logs/{device}/imports").json()


def test_it_waits_for_a_first_worker_and_through_a_restart(cluster):
    cluster.start_server()
    push(cluster, dense_line(PACK, "llvm", 0.1))
    before_any_worker = claims(cluster)
    ScriptedWorker(cluster, "llvm-another")
    cluster.server.terminate()
    cluster.server.wait()
    cluster.start_server()
    job = cluster.client.submit(["dense:2x8,8x8"], target="llvm", time_limit=1)
    until(lambda: cluster.http.get("/healthz").json()["scheduler_lag_seconds"] > 0.5)
    until(lambda: cluster.http.get("/healthz").json()["scheduler_lag_seconds"] < 0.5)  # a tick
    cluster.client.cancel(job.id)

    assert before_any_worker == claims(cluster) == []
    assert cluster.http.get("/v1/dashboard/library").json()["items"] == []
    assert (status(cluster)["waiting"], claims(cluster, unchecked=True)) == (1, [0.1])

    ScriptedWorker(cluster, "llvm-another").pass_imports(cluster, DEVICE)

    served = cluster.http.get(f"/v1/logs/{DEVICE}")
    assert (claims(cluster), served.headers["TuneHub-Unchecked"]) == ([0.1], "0")


@pytest.mark.parametrize("permanent", [False, True], ids=["its rounds fail", "it is not picked"])
def test_no_verdict_is_no_pass_and_the_sound_record_stays(hub, permanent):
    worker = ScriptedWorker(hub, device := f"llvm-scripted-{permanent}".lower())
    push(hub, dense_line(PACK, "llvm", 0.1), device)
    worker.pass_imports(hub, device)
    doubtful = dense_line(PACK, "llvm", 0.001, tile=4)

    push(hub, doubtful, device)
    for _ in range(1 if permanent else 3):
        worker.end(worker.take(), kind="failure", error="it took too long", permanent=permanent)
    until(lambda: not status(hub, device)["held"])

    assert claims(hub, device) == [0.1]
    assert "it took too long" in status(hub, device)["refused"][0]["reason"]

    push(hub, doubtful, device)
    worker.pass_imports(hub, device)
    worker.http.delete(f"/workers/{worker.id}")

    assert claims(hub, device) == [0.001]


def test_where_nothing_can_build_it_only_its_templates_space_is_served_and_counted(hub):
    ragged = [["tile_f", "sp", [-1, 1, 3, 1]], *GPU_KNOBS[1:]]
    push(
        hub,
        line(costs=[0.2])
        + line(knobs=ragged, costs=[0.1])
        + line(conv_key(8), [*GPU_KNOBS[:-1], ["unroll_explicit", "ot", 7]], costs=[0.3])
        + line(dense_key("my_own/template"), [["n", "ot", 1]], costs=[0.4]),
    )

    served = hub.http.get("/v1/logs", params={"target": "cuda -model=1080ti"})
    pulled = hub.run("log", "pull", "--device", "cuda-1080ti")

    assert [(e["result"][0], e["unchecked"]) for e in entries(served.text)] == [([0.2], True)]
    assert served.headers["TuneHub-Unchecked"] == "1"
    assert "1 of the log's records are imported and unchecked" in pulled.stderr
    reasons = json.dumps(status(hub, "cuda-1080ti")["refused"])
    assert all(word in reasons for word in ("tile_f", "unroll_explicit", "my_own/template"))
    assert sorted(claims(hub, "cuda-1080ti", unchecked=True)) == [0.1, 0.3, 0.4]


def test_a_gpus_records_leave_its_log_when_its_worker_comes_until_that_has_built_them(hub):
    push(hub, line(target="cuda -arch=sm_80"), device := "cuda-late")
    unchecked = claims(hub, device)

    worker = ScriptedWorker(hub, device, kind="cuda", target="cuda -arch=sm_80")
    meanwhile = claims(hub, device)
    worker.pass_imports(hub, device)

    assert (unchecked, meanwhile, claims(hub, device)) == ([0.001], [], [0.001])
