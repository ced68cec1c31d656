"""`tunehub run` around builds that know nothing of TuneHub, and `tunehub_apply` inside them."""

import json
import platform
import signal
import subprocess
from pathlib import Path

import pytest

from tests.faults.disks import mounted
from tests.faults.scripted import ScriptedWorker
from tests.support.logged import dense_key, dense_knobs, line
from tests.support.processes import TUNEHUB, environment
from tunehub_worker.toolchains import uv

ROOT = Path(__file__).parents[2]
MACHINE = platform.machine()
WARNING = "Cannot find tuning records"
PACK, NOPACK = "dense_pack.x86", "dense_nopack.x86"

# `build` prints the record that Relay took for a dense of each number of units.
BUILD = """
import json, numpy as np, tvm
from tvm import autotvm, relay

def build(*units):
    used, look_up = {}, autotvm.DispatchContext.query
    def noting(context, target, workload):
        config = look_up(context, target, workload)
        if not autotvm.GLOBAL_SCOPE.silent and len(workload[2][1]) == 2:
            tile = None if config.is_fallback else config["tile_x"].size[-1]
            used[workload[2][1][0]] = [workload[0], tile]
        return config
    autotvm.DispatchContext.query = noting
    x = relay.var("x", shape=(4, 32))
    outs = [relay.nn.dense(x, relay.const(np.ones((n, 32), "f4"))) for n in units]
    relay.build(tvm.IRModule.from_expr(relay.Tuple(outs)), "llvm")
    autotvm.DispatchContext.query = look_up
    print(json.dumps([used[n] for n in units]))
"""


def record(template, units, tile, seconds):
    inner = [["tile_inner", "sp", [-1, 1]]] if template == PACK else []
    return line(
        dense_key(template, units=units), dense_knobs(template, tile) + inner, "llvm", [seconds]
    )


@pytest.fixture
def run(service, tmp_path):
    def command(*arguments, **variables):
        return service.run("run", *arguments, TUNEHUB_CACHE_DIR=tmp_path / "cache", **variables)

    return command


@pytest.fixture(scope="module")
def shared(service):
    """The worker's device, with records for a dense of 16 units and one of 48."""
    (device,) = service.client.devices()
    log = service.folder / "shared.log"
    log.write_text(record(PACK, 16, 2, 0.1) + record(PACK, 48, 2, 0.1))
    assert service.client.import_log(log, device=device.name).records == 2
    return device.name


def test_the_example_goes_from_warnings_to_none(service, run, old_python, tmp_path):
    script = ROOT / "examples/build_model.py"
    assert "tunehub" not in script.read_text().lower()
    assert subprocess.run([old_python, "-c", "import tunehub"], capture_output=True).returncode
    jobs = len([*service.client.jobs()])

    before = run("--check", "--", old_python, script)
    assert before.returncode == 1
    assert before.stdout.count(WARNING) == 6
    assert len([*service.client.jobs()]) == jobs

    done = run("--trials", 1, "-o", tmp_path / "used.log", "--json", "--", old_python, script)
    assert done.returncode == 0
    printed, brace, summary = done.stdout.partition('{\n  "status"')
    summary = json.loads(brace + summary)
    assert printed.count(WARNING) == 6, "only the first run warns"
    assert (summary["fallbacks"], summary["job"]["state"]) == ([], "succeeded")
    # The job has the operators in the order in which TVM's own messages name them.
    named = json.loads(service.run("inspect", "-", "--json", stdin=printed.encode()).stdout)
    labels = [workload["label"] for workload in summary["job"]["workloads"]]
    assert labels == [workload["label"] for workload in named["workloads"]]
    (copy,) = summary["logs"].values()
    assert copy in done.stderr
    assert Path(copy).read_text() == (tmp_path / "used.log").read_text()

    after = run("--check", "--", old_python, script)
    assert (after.returncode, after.stdout.count(WARNING)) == (0, 0)
    assert copy in after.stderr


def test_a_build_that_tvm_gets_wrong_is_no_success(run, toolchain):
    done = run("--", toolchain().python, ROOT / "tests/data/reports/build_int8.py")

    assert (done.returncode, "WRONG 221 of 1024" in done.stdout) == (1, True)
    assert "Cast both factors to int16" in " ".join(done.stderr.split())


def test_tvmc_compiles_with_the_shared_log(run, toolchain, tmp_path):
    model = tmp_path / "dense.relay"
    model.write_text(
        '#[version = "0.0.5"]\n'
        "def @main(%x: Tensor[(2, 8), float32], %w: Tensor[(4, 8), float32]) "
        "{ nn.dense(%x, %w, units=4) }"
    )
    tvmc = [toolchain().python.with_name("tvmc"), "compile", "--target", "llvm"]
    tvmc += ["--input-shapes", "x:[2,8] w:[4,8]", "-o", tmp_path / "module.tar", model]

    done = run("--trials", 1, *tvmc)

    assert done.returncode == 0, done.stderr
    assert done.stdout.count("have not been tuned") == 1
    assert "dense:2x8,4x8" in done.stderr
    assert done.stderr.endswith("Nothing fell back.\n")


def test_the_users_own_log_comes_first_and_tophub_last(run, shared, old_python, tmp_path):
    (tmp_path / "own.log").write_text(record(NOPACK, 48, 4, 9))
    (tmp_path / "llvm_v0.04.log").write_text(record(NOPACK, 16, 4, 1e-9) + record(PACK, 24, 8, 1))
    script = BUILD + (
        "build(16, 24)\n"
        f"with autotvm.apply_history_best({str(tmp_path / 'own.log')!r}): build(16, 48)\n"
    )
    # TVM keeps what it fetches from TopHub in HOME.
    tophub = {"HOME": tmp_path, "TOPHUB_LOCATION": tmp_path.as_uri()}

    done = run("--check", "--", old_python, "-c", script, **tophub)

    assert done.returncode == 0, done.stderr
    with_tophub, with_own = map(json.loads, done.stdout.splitlines()[-2:])
    assert with_tophub == [[PACK, 2], [PACK, 8]]
    assert with_own == [[PACK, 2], [NOPACK, 4]]


def test_with_the_server_away_only_a_cached_log_passes_the_check(cluster, old_python, tmp_path):
    cluster.start_server()
    (tmp_path / "shared.log").write_text(record(PACK, 16, 2, 0.1))
    cluster.client.import_log(tmp_path / "shared.log", device="box")
    cluster.pass_imports()
    # With a log of its own the build lacks nothing, and the check must fail all the same.
    own = BUILD + "with autotvm.apply_history_best('shared.log'): build(16)"

    def check(script, cache, option="--check"):
        return cluster.run("run", option, old_python, "-c", script, TUNEHUB_CACHE_DIR=cache)

    assert check(BUILD + "build(16)", "cache").returncode == 0
    cluster.close()
    cached, bare = check(BUILD + "build(16)", "cache"), check(own, "empty")

    assert (cached.returncode, bare.returncode) == (0, 1)
    assert "uses the cached log" in cached.stderr
    assert "fell back:" not in bare.stderr
    assert "the shared log could not be had" in bare.stderr
    unwritten = check(own, "empty", "--output=used.log")
    assert unwritten.returncode == 1
    assert "used.log was not written" in unwritten.stderr


def test_the_command_keeps_its_streams_status_and_sitecustomize(run, old_python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("mark = 'mine'")
    script = (
        "import sys, sitecustomize; print(sitecustomize.mark, input(), sys.argv[1:]); "
        "print('said', file=sys.stderr); sys.exit(7)"
    )

    done = run(old_python, "-c", script, "--check", PYTHONPATH=tmp_path, stdin=b"typed")

    assert (done.returncode, done.stdout) == (7, "mine typed ['--check']\n")
    assert done.stderr.startswith("said\n")


RELAX = """
import tvm, tvm.autotvm
from tvm import relax
builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorStructInfo((4, 4), "float32"))
with builder.function("main", [x]):
    builder.emit_func_output(builder.emit(relax.op.matmul(x, x)))
relax.build(builder.get(), "llvm")
"""
EXTRACTION = """
import tvm
from tvm import autotvm, relay
dense = relay.nn.dense(relay.var("x", shape=(4, 32)), relay.var("w", shape=(40, 32)))
assert autotvm.task.extract_from_program(tvm.IRModule.from_expr(dense), {}, "llvm")
"""
IMPORT = (
    "from tvm import relay; from tvm.relay.frontend.common import infer_value; "
    "infer_value(relay.const(1) + relay.const(2), {})"
)
WRAPPER = f"""
import os, subprocess, sys
subprocess.check_call([sys.executable, "-c", {BUILD + "build(40)"!r}],
                      env=dict(os.environ, PYTHONPATH="elsewhere"))
"""


@pytest.mark.parametrize(
    "arguments",
    [
        ["-I", "-c", "pass"],
        *(["-c", script] for script in ["pass", EXTRACTION, IMPORT, WRAPPER]),
    ],
    ids=["isolated", "idle", "extraction", "import", "wrapper"],
)
def test_a_command_with_no_build_to_see_fails_the_check(run, toolchain, arguments):
    done = run("--check", "--", toolchain().python, *arguments)

    assert done.returncode == 1
    assert "No build with Relax or AutoTVM was seen" in done.stderr


def test_a_relax_build_in_another_release_is_left_alone_and_fails_the_check(run, toolchain):
    done = run("--check", "--", toolchain().python, "-c", RELAX + "print('built')")

    assert (done.returncode, done.stdout) == (1, "built\n")
    assert "as TVM alone makes it" in done.stderr
    assert "this is 0.19" in done.stderr


def test_a_build_with_nothing_to_tune_passes_the_check(run, old_python):
    script = (
        "import tvm; from tvm import relay; "
        "relay.build(tvm.IRModule.from_expr(relay.nn.relu(relay.var('x', shape=(4,)))), 'llvm')"
    )

    done = run("--check", "--", old_python, "-c", script)

    assert done.returncode == 0
    assert done.stderr.endswith("Nothing fell back.\n")


SILENT = """
import numpy as np, tvm
from tvm import autotvm, relay
autotvm.GLOBAL_SCOPE.silent = True
def build_silently(*units):
    x = relay.var("x", shape=(4, 32))
    outs = [relay.nn.dense(x, relay.const(np.ones((n, 32), "f4"))) for n in units]
    relay.build(tvm.IRModule.from_expr(relay.Tuple(outs)), "llvm")
"""


def test_a_silent_build_fails_the_check_for_just_what_fell_back(run, shared, old_python):
    done = run("--check", "--json", "--", old_python, "-c", SILENT + "build_silently(16, 40)")

    assert done.returncode == 1
    assert json.loads(done.stdout)["fallbacks"] == ["dense:4x32,40x32"]


@pytest.mark.parametrize("trouble", ["long", "nearly full", "filled by the build"])
def test_a_troublesome_tmpdir_changes_nothing(service, old_python, tmp_path, trouble):
    folder = tmp_path / ("t" * 100 if trouble == "long" else "t")
    folder.mkdir()
    sizes = {"nearly full": "size=4k", "filled by the build": "size=256k"}
    prefix = mounted(folder, sizes[trouble]) if trouble in sizes else []
    if prefix and subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs user namespaces")
    fill = "import os; os.system('cat /dev/zero > $TMPDIR/filler')\n" if prefix else ""
    command = [*prefix, *TUNEHUB, "run", "--check", old_python, "-c", BUILD + fill + "build(40)"]
    env = environment(TMPDIR=folder, TUNEHUB_SERVER=service.url, TUNEHUB_CACHE_DIR=tmp_path)

    done = subprocess.run(command, env=env, capture_output=True, text=True)

    assert "Traceback" not in done.stderr
    assert done.returncode == 1
    assert done.stderr.endswith("fell back:\n    dense:4x32,40x32\n")


def test_the_scripts_own_log_is_not_replaced(run, old_python, tmp_path):
    own, ours = tmp_path / "own.log", tmp_path / "ours.log"
    own.write_text(record(PACK, 16, 2, 0.1))

    refused = run("-o", own, "--", old_python, "-c", "print('ran')")
    failed = run("-o", ours, "--", old_python, "-c", "exit(7)")

    assert (refused.returncode, refused.stdout) == (2, "")
    assert own.read_text() == record(PACK, 16, 2, 0.1)
    assert (failed.returncode, ours.exists()) == (7, False)


def test_a_second_thread_count_keeps_the_first_ones_records_and_tunes_the_rest(cluster, old_python):
    """The second build has two more operators, and one of them was tuned for another count."""
    script = BUILD + (
        "import os; os.environ['TVM_NUM_THREADS'] = '3'\n"
        "build(*([16, 24, 40] if os.path.exists('built') else [16])); open('built', 'w')"
    )
    options = ["--target", "llvm", "--trials", 1, "--threads", 2]
    assert cluster.run("tune", "dense:4x32,24x32", *options).returncode == 0
    (long := cluster.folder / ("t" * 100)).mkdir()

    done = cluster.run("run", "--trials", 1, "--json", old_python, "-c", script, TMPDIR=long)

    summary = json.loads(done.stdout[done.stdout.index('{\n  "status"') :])
    (workload,) = summary["job"]["workloads"]
    assert workload["device"].endswith("-3t")
    assert f"records of {workload['device']}" in done.stderr
    assert done.stderr.endswith("still fell back:\n    dense:4x32,40x32\n")


@pytest.mark.parametrize(
    "variables", [{}, {"OMP_NUM_THREADS": "2,1"}, {"TVM_NUM_THREADS": "1", "OMP_NUM_THREADS": "2"}]
)
def test_the_default_threads_are_tvms(old_python, monkeypatch, variables):
    from tunehub_apply.threads import default_threads

    for name in ("TVM_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    script = "import tvm; print(tvm.runtime.num_threads())"

    assert default_threads() == int(subprocess.check_output([old_python, "-c", script]))


def test_a_command_that_does_not_exist_is_wrong_usage(run):
    done = run("--", "build.py")

    assert done.returncode == 2
    assert "tunehub run -- python build.py" in done.stderr


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 5), (signal.SIGTERM, 143)])
def test_a_signal_is_passed_on(old_python, number, status):
    script = (
        "import os, signal; signal.signal(signal.SIGINT, lambda *_: os._exit(5)); "
        "print(flush=True); signal.pause()"
    )
    with subprocess.Popen(
        [*TUNEHUB, "run", "--", old_python, "-c", script],
        env=environment(),
        stdout=subprocess.PIPE,
        start_new_session=True,
        # A shell starts what is in the background with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(number)

        assert process.wait(30) == status


ATTEMPT = """
import tunehub_apply
def attempt(*units, build=build, **options):
    try:
        with tunehub_apply.apply("llvm", **options) as fallbacks:
            build(*units)
        print(json.dumps(fallbacks))
    except tunehub_apply.TuneHubError as error:
        print(json.dumps(str(error)))
"""


def test_apply_by_itself(cluster, old_python, tmp_path):
    site = tmp_path / "site"
    uv("pip", "install", "--quiet", "--python", old_python, "--target", site, ROOT / "apply")
    assert [path.name for path in site.glob("*.dist-info")] == ["tunehub_apply-0.1.0.dist-info"]
    cluster.env["TUNEHUB_TOKEN"] = "a-token-of-the-team"
    cluster.env["TUNEHUB_WORKER_TOKEN"] = "a-token-of-the-workers"
    cluster.start_server()
    (tmp_path / "shared.log").write_text(record(PACK, 16, 2, 0.1))
    worker = ScriptedWorker(cluster, "box", cluster.env["TUNEHUB_WORKER_TOKEN"], machine=MACHINE)
    cluster.client.import_log(tmp_path / "shared.log", device="box")
    while not cluster.client.device_log("box"):
        worker.perform(worker.take())

    def attempts(*calls):
        variables = {"PYTHONPATH": str(site), "TUNEHUB_CACHE_DIR": str(tmp_path / "cache")}
        env = cluster.env | variables | {"TUNEHUB_SERVER": cluster.url}
        script = "\n".join([BUILD, ATTEMPT, *(f"attempt({call})" for call in calls)])
        done = subprocess.run([old_python, "-c", script], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [*map(json.loads, done.stdout.splitlines())]

    silently = "build=lambda *units: exec(%r + f'build_silently{units}', {}), strict=True"
    used, nothing, _, fell, _, strict, refused, idle, quiet, silent = attempts(
        "16, strict=True",
        "16, 40, submit=True",
        "40, strict=True",
        "16, token='wrong'",
        "build=lambda: None, strict=True",
        f"16, {silently % SILENT}",
        f"40, {silently % SILENT}",
    )
    assert "Nothing was built" in idle
    assert (quiet, silent) == ([], strict)
    assert (used, nothing, fell) == ([[PACK, 2]], [], [dense_key(PACK, units=40)])
    assert "(40, 32)" in strict
    assert "needs the server's token" in refused
    (job,) = cluster.client.jobs()
    assert [w.label for w in cluster.client.job(job.id).workloads] == ["dense:4x32,40x32"]

    cluster.close()
    cached, _, bare = attempts("16, strict=True", "16, strict=True, device='box'")
    assert cached == used
    assert "no cached log" in bare


def test_apply_by_itself_takes_threads_and_tells_of_unchecked_records(cluster, old_python):
    (cluster.folder / "tunehub_apply").symlink_to(ROOT / "apply/tunehub_apply")
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    for threads in (1, 8):
        ScriptedWorker(cluster, f"llvm-{threads}t", threads=threads, machine=MACHINE)
    cluster.http.post("/v1/logs", content=line()).raise_for_status()
    script = BUILD + (
        "from tunehub_apply import apply\n"
        "with apply('cuda -model=1080ti -arch=sm_61'): pass\n"
        "with apply('llvm', threads=8, submit=True): build(16)\n"
        "with apply('llvm', submit=True): build(24)\n"
    )
    variables = {"TUNEHUB_SERVER": cluster.url, "TUNEHUB_CACHE_DIR": "c", "TVM_NUM_THREADS": "1"}

    said = subprocess.check_output(
        [old_python, "-c", script],
        env=cluster.env | variables,
        cwd=cluster.folder,
        stderr=subprocess.STDOUT,
    )

    assert said.count(b"1 of the log's records are imported and unchecked") == 1
    assert {job.subject: job.devices for job in cluster.client.jobs()} == {
        "dense:4x32,16x32": ["llvm-8t"],
        "dense:4x32,24x32": ["llvm-1t"],
    }


VNNI = """
import numpy as np, tvm
from tvm import relay
data, weight = relay.var("x", shape=(4, 64), dtype="uint8"), relay.const(np.ones((16, 64), "i1"))
dense = tvm.IRModule.from_expr(relay.nn.dense(data, weight, out_dtype="int32"))
with tvm.transform.PassContext(opt_level=3):
    library = relay.build(dense, "llvm -mcpu=cascadelake").get_lib()
print("vpdpbusd" in library.get_source("asm"))
"""


def test_an_int8_build_gets_the_workers_fix_for_vnni(run, toolchain):
    done = run("--check", "--", toolchain().python, "-c", VNNI)

    assert done.stdout == "True\n", done.stderr
