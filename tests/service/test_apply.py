"""`tunehub.apply` in a real build script, against a real server and a stand-in for TopHub."""

import json
import subprocess
import sys

import pytest

import tunehub
from tests.support.logged import dense_line

PACK, NOPACK = "dense_pack.x86", "dense_nopack.x86"

# It builds a dense with 16, 24 and 40 units in several ways, and prints the records that each used.
SCRIPT = """
import contextlib, json, os, site, sys
site.addsitedir(os.environ["TVM_PACKAGES"])
import numpy as np, tvm, tunehub
from tvm import autotvm, relay
from tvm.contrib import graph_executor

def build(*contexts):
    used = {}
    with contextlib.ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context())
        innermost = autotvm.DispatchContext.current
        query = innermost.query
        def noting(target, workload):
            config = query(target, workload)
            if not autotvm.GLOBAL_SCOPE.silent and len(workload[2][1]) == 2:
                tile = "fallback" if config.is_fallback else config["tile_x"].size[-1]
                used[workload[2][1][0]] = [workload[0], tile]
            return config
        innermost.query = noting
        x = relay.var("x", shape=(4, 32))
        outs = [relay.nn.dense(x, relay.const(np.ones((n, 32), "f4"))) for n in (16, 24, 40)]
        with tvm.transform.PassContext(opt_level=3):
            library = relay.build(tvm.IRModule.from_expr(relay.Tuple(outs)), "llvm")
    executor = graph_executor.GraphModule(library["default"](tvm.cpu()))
    executor.run(x=np.ones((4, 32), "f4"))
    assert all((executor.get_output(n).numpy() == 32).all() for n in range(3))
    assert isinstance(autotvm.DispatchContext.current, autotvm.FallbackContext)
    return [used[units] for units in (16, 24, 40)]

log = lambda: autotvm.apply_history_best("ours.log")
ways = {
    "apply": [lambda: tunehub.apply("llvm")],
    "submit": [lambda: tunehub.apply(tvm.target.Target("llvm"), submit=True)],
    "strict": [lambda: tunehub.apply("llvm", strict=True)],
    "log": [log],
    "nested": [lambda: autotvm.tophub.context("llvm"), log],
}
def attempt(way):
    try:
        return build(*ways[way])
    except tunehub.TuneHubError as error:
        return str(error)

print(json.dumps([attempt(way) for way in sys.argv[1:]]))
"""
OURS, TOPHUBS, UNTUNED = [PACK, 2], [PACK, 8], [PACK, "fallback"]


@pytest.fixture
def build(cluster, toolchain):
    chain, folder = toolchain(), cluster.folder
    if not (chain.python.parent / "python{}.{}".format(*sys.version_info)).exists():
        pytest.skip("this Python cannot load the toolchain's packages")
    (folder / "ours.log").write_text(dense_line(PACK, "llvm", 0.1))
    (folder / "tophub").mkdir()
    mended = ', ["tile_inner", "sp", [-1, 1]]]}'
    (folder / "tophub/llvm_v0.04.log").write_text(
        dense_line(NOPACK, "llvm", 1e-9, tile=4)
        + dense_line(PACK, "llvm", 1e-9, tile=8, units=24).replace("]}", mended)
    )

    def run(*ways, **variables):
        env = cluster.env | {
            "HOME": str(folder),  # TVM keeps what it fetches from TopHub there.
            "TOPHUB_LOCATION": (folder / "tophub").as_uri(),
            "TUNEHUB_CACHE_DIR": str(folder / "cache"),
            "TUNEHUB_SERVER": cluster.url or "",
            "TVM_PACKAGES": str(chain.find("tvm").parent),
        }
        command = [sys.executable, "-c", SCRIPT, *ways]
        done = subprocess.run(
            command, env=env | variables, cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1]), done.stderr

    return run


def test_the_shared_log_comes_first_then_tophub_and_the_rest_is_submitted(cluster, build):
    cluster.start_server()
    assert cluster.client.import_log(cluster.folder / "ours.log", device="box").held == 1
    cluster.pass_imports()
    (cluster.folder / "ours.log").write_text(cluster.client.device_log("box"))

    (applied, _, _, alone, nested), said = build("apply", "submit", "submit", "log", "nested")

    assert applied == [OURS, TOPHUBS, UNTUNED]
    assert alone == [OURS, UNTUNED, UNTUNED]
    assert nested == [[NOPACK, 4], TOPHUBS, UNTUNED]
    (job,) = cluster.client.jobs()
    assert job.id in said
    (workload,) = cluster.client.job(job.id).workloads
    assert workload.operator == tunehub.Dense(input=(4, 32), weight=(40, 32))

    cluster.close()
    (cached, strict), said = build("submit", "strict")
    assert ["(40, 32)" in strict, "(24, 32)" in strict] == [True, False]
    assert cached == applied
    assert "uses the cached log" in said
    assert "was not submitted" in said

    (bare, strict), said = build(
        "apply", "strict", TUNEHUB_CACHE_DIR="empty", TOPHUB_LOCATION="NONE"
    )
    assert "no cached log" in strict
    assert bare == [UNTUNED] * 3
    assert "There is no cached log" in said


def test_with_no_server_named_the_local_store_is_used(cluster, build):
    assert cluster.run("log", "push", "ours.log", "--device", "box").returncode == 0

    (applied,), said = build("apply", TOPHUB_LOCATION="NONE")

    assert applied == [OURS, UNTUNED, UNTUNED], said
    assert cluster.processes() == []


def test_without_tvm_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm", None)

    with pytest.raises(tunehub.InputError, match="tunehub log pull"), tunehub.apply("llvm"):
        pass
