"""Several commands on one private store at once, as under `make -j`."""

import contextlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.processes import TUNEHUB, until
from tests.trust.plants import Plants, new_layer
from tunehub._private_server.stack import embedded


def workers(cluster):
    found = []
    for process in cluster.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] * ("--embedded-in" in process.cmdline())
    return found


def test_commands_share_a_worker_and_outlive_the_first(cluster, toolchain):
    plants = Plants(cluster, toolchain())
    plants.set("", "hold_build")  # the worker's test of itself builds the first config

    with contextlib.ExitStack() as stack:

        def tune(name, **variables):
            options = ["--trials", "2", "--target", "llvm", "--python", plants.python, "--json"]
            command = subprocess.Popen(
                [*TUNEHUB, "tune", new_layer(), "-o", f"{name}.log", *options],
                env=cluster.env
                | {"TUNEHUB_BUILDERS": "1", "TUNEHUB_BUILD_TIMEOUT": "120", **variables},
                cwd=cluster.folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            stack.enter_context(command)
            stack.callback(command.kill)
            return command

        first = tune("first")
        plants.held()
        second, unlike = tune("second"), tune("unlike", TUNEHUB_THREADS="3")
        assert b"Waiting for another command" in unlike.stderr.readline()
        until(lambda: len(cluster.query("SELECT 1 FROM jobs")) == 2)
        listed = json.loads(cluster.run("jobs", "--json").stdout)["items"]
        assert [job["state"] for job in listed] == ["queued", "running"]
        assert len(workers(cluster)) == 1

        unlike.kill()
        plants.set()
        first.kill()

        first.communicate(timeout=60)  # the server that it started does not hold its pipes
        output, errors = second.communicate(timeout=300)
    assert second.returncode == 0, errors
    assert json.loads(output)["state"] == "succeeded"
    assert (cluster.folder / "second.log").read_text()
    assert cluster.query("SELECT state FROM jobs") == [("cancelled",), ("succeeded",)]
    until(lambda: not cluster.processes(), 30)


def test_the_server_lasts_until_the_last_of_its_users_leaves(cluster):
    def join(stack):
        return stack.enter_context(embedded(cluster.data_dir))

    with contextlib.ExitStack() as last, ThreadPoolExecutor() as pool:
        with contextlib.ExitStack() as early:
            first, *others = pool.map(join, [early] * 4)  # all at once
            client = join(last).client
            abandoned = first.client.submit(["dense:4x8,8x8"])
            first.own(abandoned.id)
            kept = client.submit(["dense:4x8,8x8"])
            assert all(len(list(other.client.jobs())) == 2 for other in others)

        assert client.wait(abandoned.id, timeout=30).state == "cancelled"
        assert client.job(kept.id).state == "queued"
        tokens = cluster.data_dir / "private/server"
        assert tokens.stat().st_mode & 0o777 == 0o600

    cluster.start_server()  # which needs the store for itself
    refused = cluster.run("jobs", TUNEHUB_SERVER="")
    assert refused.returncode == 1
    assert "give its address with --server" in refused.stderr
