"""Has a release write a store, and keeps it with what that release answers about it.

python -m tests.support.record_store CHECKOUT tests/data/released_stores/format-N
"""

import contextlib
import io
import json
import lzma
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.support import logged
from tests.support.processes import Cluster, environment, until
from tunehub_worker import toolchains
from tunehub_worker.settings import WorkerSettings

STORES = Path(__file__).parent.parent / "data/released_stores"
# A fixed name and a generic target, so that any x86 machine can go on with the store's tasks.
CPU, TARGET = "llvm-released", "llvm"
SHAPE = "dense:2x16,8x16"
OPEN_TRIALS = 12
WITHDRAWN_FOR = "NaN in production"
# Each feeds the next, so their records must agree on their layouts.
_CHAIN = [
    "conv2d:1x16x14x14,48x16x3x3,padding=1",
    "conv2d:1x48x14x14,24x48x1x1",
    "conv2d:1x24x14x14,32x24x3x3,padding=1",
]

_CONV3D = (
    "Cannot find config for target=llvm, workload=('conv3d_ncdhw.x86', "
    "('TENSOR', (1, 4, 4, 6, 6), 'float32'), ('TENSOR', (8, 4, 3, 3, 3), 'float32'), (1, 1, 1), "
    "(1, 1, 1, 1, 1, 1), (1, 1, 1), 1, 'float32'). A fallback configuration is used"
)


def answer(cluster, path):
    """As a value that JSON can hold: a document, a log's text, or a database's files."""
    response = cluster.http.get(path).raise_for_status()
    if response.headers["content-type"] == "application/zip":
        with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
            return {name: archive.read(name).decode() for name in archive.namelist()}
    is_json = response.headers["content-type"] == "application/json"
    return response.json() if is_json else response.text


def _model(folder):
    chain = toolchains.managed("autotvm", "cpu", WorkerSettings().cache_dir)
    script = Path(__file__).with_name("onnx_models.py")
    subprocess.run([chain.python, script, folder], env=environment(), check=True)
    return folder / "upsampler.onnx"


def _user_log():
    conv1d = ["conv1d_ncw.cuda", logged.tensor(1, 4, 16), logged.tensor(8, 4, 3)]
    knobs = [[name, "sp", [-1, 1, 2, 1]] for name in ("tile_n", "tile_f", "tile_x")]
    knobs += [["tile_rc", "sp", [-1, 1, 1]], *logged.GPU_KNOBS[-2:]]
    return (
        logged.line()
        + logged.line([*conv1d, [1], [1, 1], [1], "float32"], knobs)
        + logged.dense_line("dense_pack.x86", TARGET, 1e-4)
    )


def ranked_imports():
    """Two records of one operator. The faster is withdrawn."""
    return [logged.dense_line("dense_nopack.x86", TARGET, n / 1e4, n, rows=8) for n in (2, 4)]


def _push(cluster, log):
    cluster.http.post(f"/v1/logs?device={CPU}", content=log).raise_for_status()
    until(lambda: not cluster.http.get(f"/v1/logs/{CPU}/imports").json()["held"])


def _withdraw(cluster, operator, **which):
    asked = {"operator": operator, "reason": WITHDRAWN_FOR, **which}
    cluster.http.post("/v1/withdrawals?confirm=true", json=asked).raise_for_status()


def _stop(process):
    process.send_signal(signal.SIGINT)
    process.wait()


def _fill(cluster):
    """The ids of the jobs, by what each is."""
    client, cpu = cluster.client, {"target": TARGET, "trials": 2}
    worker = cluster.start_worker(TUNEHUB_DEVICE_NAME=CPU)
    model = _model(cluster.folder)
    jobs = {
        "autotvm": client.submit([SHAPE, "conv2d:1x4x6x6,4x4x3x3,padding=1"], **cpu),
        "metaschedule": client.submit([SHAPE], engine="metaschedule", **cpu),
        "autotvm model": client.submit_model(model, **cpu),
        "metaschedule model": client.submit_model(model, engine="metaschedule", **cpu),
        "x86 template": client.submit(build_output=_CONV3D, **cpu),
        "layouts": client.submit(_CHAIN, target=TARGET, trials=8),
        "withdrawn": client.submit(["dense:16x128,64x128"], target=TARGET, trials=24),
    }
    # Of these three operators, x86 has a template only for conv3d.
    gpu_worker = cluster.start_worker("--kind", "opencl", TUNEHUB_DEVICE_NAME="opencl-released")
    printed = (STORES / "build-output.txt").read_text()
    jobs["templates"] = client.submit(build_output=printed, trials=2)
    for name, job in jobs.items():
        job = client.wait(job.id)
        # So small a model can be slower with its log by chance, which makes its job partial.
        assert job.resolved == job.total > 0, (name, job)
    _stop(gpu_worker)
    _push(cluster, _user_log() + "".join(ranked_imports()))
    _withdraw(cluster, "dense:8x32,16x32", device=CPU)
    _withdraw(cluster, "dense:16x128,64x128", job=jobs["withdrawn"].id)
    jobs["cancelled"] = client.cancel(client.submit([SHAPE], target="cuda").id)
    jobs["open"] = client.submit(["dense:4x64,32x64"], target=TARGET, trials=OPEN_TRIALS)
    until(lambda: client.job(jobs["open"].id).workloads[0].trials)
    worker.kill()  # in the middle of a round
    assert not client.job(jobs["open"].id).finished
    return {name: job.id for name, job in jobs.items()}


def _paths(cluster, jobs):
    yield from ("/v1/jobs", "/v1/devices", f"/v1/logs/{CPU}?engine=metaschedule")
    yield from (f"/v1/logs/{device.name}" for device in cluster.client.devices())
    yield from (f"/v1/logs/{CPU}/imports", f"/v1/jobs/{jobs['withdrawn']}/log?withdrawn=true")
    for job in map(cluster.client.job, jobs.values()):
        yield from (f"/v1/jobs/{job.id}", f"/v1/jobs/{job.id}/log")
        if job.engine == "autotvm":
            yield f"/v1/jobs/{job.id}/log?trials=all"


def record(checkout, destination):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # A worker's id, which each trial keeps, starts with the host's name.
        (folder / "sitecustomize.py").write_text("import socket; socket.gethostname = lambda: 'w'")
        packages = [checkout / name for name in ("apply", "client", "core", "server", "worker")]
        path = ":".join(map(str, [folder, *packages]))
        with contextlib.closing(Cluster(folder, PYTHONPATH=path)) as cluster:
            cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
            jobs = _fill(cluster)
            _stop(cluster.server)
            cluster.start_server(TUNEHUB_LEASE_SECONDS=600)  # which knows of no worker
            answers = {path: answer(cluster, path) for path in _paths(cluster, jobs)}
            _stop(cluster.server)
            assert not (cluster.data_dir / "tunehub.db-wal").exists()
            store = (cluster.data_dir / "tunehub.db").read_bytes()
    text = json.dumps({"jobs": jobs, "answers": answers}, indent=1)
    destination.mkdir()
    (destination / "tunehub.db.xz").write_bytes(lzma.compress(store))
    (destination / "answers.json.xz").write_bytes(lzma.compress(f"{text}\n".encode()))


if __name__ == "__main__":
    record(*(Path(argument).absolute() for argument in sys.argv[1:]))
