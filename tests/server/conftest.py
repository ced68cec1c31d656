import contextlib

import pytest

from tests.support.processes import Cluster


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A server for scripted workers, which stay alive until they leave. Give each test a device."""
    cluster = Cluster(tmp_path_factory.mktemp("hub"), TUNEHUB_LEASE_SECONDS=600)
    with contextlib.closing(cluster):
        cluster.start_server()
        yield cluster
