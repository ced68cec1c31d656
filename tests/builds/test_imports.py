"""With no server, an imported record reaches a build only once a worker has checked it."""

import json
from pathlib import Path

import pytest

from tests.faults.scripted import ScriptedWorker
from tests.support.logged import dense_line, entries

REPORTS = Path(__file__).parents[1] / "data/reports"


@pytest.mark.parametrize("is_pushed_whole", [True, False], ids=["pushed", "left unchecked"])
def test_an_edited_record_does_not_make_a_build_wrong(cluster, toolchain, is_pushed_whole):
    edited = json.loads((REPORTS / "edited-conv3d.log").read_text())
    sound = json.loads(json.dumps(edited))
    sound["config"]["entity"][0][2], sound["result"][0] = [-1, 4], [1e-3]
    log = f"{json.dumps(edited)}\n{json.dumps(sound)}\n".encode()
    if not is_pushed_whole:
        cluster.start_server()
    pushed = cluster.run("log", "push", "-", stdin=log)
    if not is_pushed_whole:
        cluster.server.terminate()
        cluster.server.wait()
        cluster.url = None

    done = cluster.run("run", "--check", "--", toolchain().python, REPORTS / "build_conv3d.py")

    told = "Not served: conv3d" if is_pushed_whole else "not served until a worker"
    assert told in pushed.stdout
    assert (done.returncode, done.stdout) == (0, "WRONG 0 of 1024\n"), done.stderr


def test_an_import_that_no_worker_can_check_costs_only_itself(cluster):
    cluster.start_server()
    worker = ScriptedWorker(cluster)
    worker.finish(cluster.client, cluster.client.submit(["dense:2x8,8x8"], trials=1))
    cluster.http.post(
        "/v1/logs?device=llvm-scripted", content=dense_line("dense_pack.x86", "llvm", 1)
    )
    cluster.server.terminate()
    cluster.server.wait()
    cluster.url = None

    pulled = cluster.run("log", "pull", TUNEHUB_PYTHON=cluster.folder / "no-python")

    assert (pulled.returncode, len(entries(pulled.stdout))) == (0, 1)
    assert "1 imported workloads are left out" in " ".join(pulled.stderr.split())
