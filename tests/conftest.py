import contextlib
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests import gpu_stand_in
from tests.support.processes import Cluster
from tunehub_core.targets import parse_target
from tunehub_worker import toolchains
from tunehub_worker.settings import WorkerSettings

ROOT = Path(__file__).parent.parent
# What each GPU back end needs of the system. docker/packages has the Debian packages.
PROGRAMS = {"cuda": ["g++"], "opencl": ["g++", "oclgrind"], "rocm": ["g++", "llc-22", "ld.lld-22"]}
FIRST = ["boards/test_ssh", "gpus", "service", "boards", "layouts", "faults", "engines", "builds"]


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_collection_modifyitems(items):
    """The long files go first, and one alone waits for the boards' agent to compile."""

    def place(item):
        name = item.nodeid.removeprefix("tests/")
        return next((n for n, start in enumerate(FIRST) if name.startswith(start)), len(FIRST))

    items.sort(key=place)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", str(report.longrepr[-1])
    return report


@pytest.fixture(scope="session")
def toolchain():
    """Gives the managed toolchain for a kind of device, installed if need be."""

    def install(kind="cpu", engine="autotvm", cuda=13):
        if not all(map(shutil.which, PROGRAMS.get(kind, []))):
            pytest.skip(f"needs the system packages in docker/packages/{kind}.txt")
        return toolchains.managed(engine, kind, WorkerSettings().cache_dir, (cuda,))

    return install


@pytest.fixture(scope="session")
def stand_in(toolchain, tmp_path_factory):
    """Gives a new stand-in GPU of a model."""
    drivers = tmp_path_factory.mktemp("drivers")

    def make(card):
        toolchain(card.kind)
        library = gpu_stand_in.build(card.kind, drivers)
        return gpu_stand_in.Gpu(card, library, tmp_path_factory.mktemp("gpu"))

    return make


@pytest.fixture
def cluster(tmp_path):
    """A cluster in which nothing has been started."""
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A server and a CPU worker, shared by a module's tests."""
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("service"))) as cluster:
        cluster.start_server()
        cluster.start_worker()
        yield cluster


@pytest.fixture
def user_build(toolchain, tmp_path):
    """Runs user_build.py in a new process, and gives what it printed and computed."""

    def build(model, target, log=None, **variables):
        chain, output = toolchain(parse_target(target).device_kind), tmp_path / "out.npy"
        command = [chain.python, ROOT / "tests/support/user_build.py", model, target, output]
        env = chain.environment() | {
            "PYTHONPATH": str(ROOT / "worker"),
            "ADDONS": str(chain.addons),
        }
        done = subprocess.run(
            [*command, *([log] if log else [])], env=env | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, np.load(output)

    return build


@pytest.fixture(scope="session")
def in_toolchain(toolchain):
    def run(script, *arguments, stdin=None):
        chain = toolchain()
        env = chain.environment() | {"PYTHONPATH": str(ROOT / "worker")}
        command = [chain.python, ROOT / "tests/support" / script, *arguments]
        done = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def models(in_toolchain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    in_toolchain("onnx_models.py", folder)
    return {path.stem: path for path in folder.iterdir()}
