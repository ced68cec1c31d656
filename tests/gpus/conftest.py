import contextlib

import pytest

from tests.support.processes import Cluster


@pytest.fixture(scope="module")
def hub(request, toolchain, stand_in, tmp_path_factory):
    """A server and a worker on a stand-in card, or for "opencl" on PoCL."""
    gpu = None if request.param == "opencl" else stand_in(request.param)
    kind, variables = (gpu.card.kind, gpu.variables) if gpu else ("opencl", {})
    toolchain(kind)
    with contextlib.closing(Cluster(tmp_path_factory.mktemp(kind))) as cluster:
        cluster.start_server()
        cluster.start_worker("--kind", kind, **variables)
        cluster.gpu, cluster.variables = gpu, variables
        yield cluster


@pytest.fixture(autouse=True)
def no_seeds(request):
    """The winners of an earlier test would use up a small budget before each template is tried."""
    if "hub" in request.fixturenames:
        request.getfixturevalue("hub").change("DELETE FROM records")
