"""A command that was tuned builds with the device that tuned it."""

from tests.faults.scripted import ScriptedWorker
from tunehub._settings import Settings
from tunehub._shared_log import shared_log
from tunehub_core.targets import parse_target


def test_the_last_jobs_device_comes_before_an_equal_one(cluster):
    cluster.start_server(TUNEHUB_LEASE_SECONDS=600)
    for name, threads in [("llvm-old", 1), ("llvm-new", 1), ("llvm-wide", 8)]:
        ScriptedWorker(cluster, name, threads=threads)
    job = cluster.client.submit(["dense:4x8,8x8"], device="llvm-new")
    settings = Settings.load(server=cluster.url, cache_dir=cluster.folder)

    def device(job_id, threads):
        return shared_log(settings, parse_target("llvm"), None, job_id, threads).device

    assert device(job.id, 1) == "llvm-new"
    assert device(None, 1) == device("removed", 1) == "llvm-old"
    assert device(job.id, 8) == "llvm-wide"
