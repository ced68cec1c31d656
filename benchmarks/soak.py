"""Tunes on three workers while processes are killed at random: `python -m benchmarks.soak`.

Disks fill up and workers are suspended meanwhile, for which no config may be blamed.
It then times, at the default lease, how soon a lost worker's round moves on and a cancelled job
stops. The exit status is 1 if a promise of docs/reliability.md was broken.
"""

# The tests' Cluster has no annotations.
# mypy: allow-untyped-calls

import argparse
import contextlib
import functools
import json
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil  # type: ignore[import-untyped, unused-ignore]

from tests.faults import disks, family
from tests.faults.relay import Relay, identity
from tests.support.processes import Cluster, until

WORKERS = 3
# Those that are quick to replace are killed more often.
ROLES = ["builder", "rpc server", "redis", "fork server", "search", "worker", "server"]
ROLES += ["builder", "rpc server", "redis"] * 2 + ["builder", "rpc server"]
FAULTS = ["full TMPDIR", "suspend", "full store"]
KILLS_PER_FAULT = 10
# Longer than a build's time limit, and than the lease.
SUSPEND_SECONDS = 14
FULL_TMPDIR_SECONDS, FULL_STORE_SECONDS = 6, 2
OPEN_JOBS = 4
TRIALS = 12
MOVE_ON_SECONDS, CANCEL_SECONDS = 30, 5


class Worker:
    """It has a small disk of its own as TMPDIR, and a relay that notes its trials."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._tmp = cluster, cluster.folder / "tmp"
        self.relay, self._fault = Relay(str(cluster.url)), threading.Thread()
        self._start()

    def _start(self) -> None:
        self.process: subprocess.Popen[bytes] = self._cluster.start_worker(
            *("--server", self.relay.url),
            wait=False,
            prefix=disks.mounted(self._tmp),
            TMPDIR=self._tmp,
            TUNEHUB_BUILDERS=1,
        )
        self._spare()

    def _spare(self) -> None:
        self._spared_until = len(self.relay.acknowledged) + 2

    def is_at_work(self) -> bool:
        """Whether it has got over its last fault.

        A worker that is starting has nothing to lose, and a config whose process dies twice in a
        row is rightly taken for the cause.
        """
        return not self._fault.is_alive() and len(self.relay.acknowledged) >= self._spared_until

    def restart(self) -> None:
        self.process.kill()
        self.process.wait()
        self._start()

    def kill(self, role: str) -> bool:
        """False if no process has that role just now."""
        if role == "worker":
            self.restart()
            return True
        if killed := kill_descendant(self.process.pid, role):
            self._spare()
        return killed

    def suffer(self, fault: str) -> None:
        """It lasts for some seconds, while the soak goes on."""

        def last() -> None:
            if fault == "suspend":
                with family.suspended([self.process.pid]):
                    time.sleep(SUSPEND_SECONDS)
            else:
                with disks.filled(disks.as_seen_by(self.process.pid, self._tmp)):
                    time.sleep(FULL_TMPDIR_SECONDS)
            self._spare()

        self._fault = threading.Thread(target=last)
        self._fault.start()


def kill_descendant(owner: int, role: str) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        if victim := family.find(owner, role):
            victim.kill()
            return True
    return False


class Soak:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self._cluster, self._random = cluster, random.Random(seed)
        self._server = cluster.start_server()
        self._workers = [Worker(cluster) for _ in range(WORKERS)]
        self._jobs: list[str] = []
        self._seen: set[psutil.Process] = set()
        self.figures: dict[str, object] = {}
        self.broken: list[str] = []

    def _expect(self, name: str, value: float, most: float = 0) -> None:
        self.figures[name] = round(value, 1)
        if value > most:
            self.broken.append(name)

    def _top_up(self) -> None:
        client = self._cluster.client
        for _ in range(OPEN_JOBS - sum(not job.finished for job in client.jobs())):
            size = 8 + len(self._jobs)
            layer = f"dense:{size}x64,32x64" if size % 2 else f"conv2d:1x8x6x{size},8x8x3x3"
            self._jobs.append(client.submit([layer], trials=TRIALS).id)

    def _fill_store(self) -> None:
        server = psutil.Process(self._server.pid)
        usual = server.rlimit(resource.RLIMIT_FSIZE)
        server.rlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
        time.sleep(FULL_STORE_SECONDS)
        server.rlimit(resource.RLIMIT_FSIZE, usual)

    def _strike(self, what: str) -> bool:
        """Kill the process with a role, or begin a fault. False if none is there to suffer it."""
        self._top_up()
        if what == "full store":
            self._fill_store()
            return True
        if what in ("server", "redis"):
            # Redis overwrites its environment with its title, so the cluster's mark misses it.
            self._seen.update(family.descendants(self._server.pid))
            if what == "redis":
                return kill_descendant(self._server.pid, what)
            self._server.kill()
            self._server.wait()
            self._server = self._cluster.start_server()
            return True
        if not (at_work := [worker for worker in self._workers if worker.is_at_work()]):
            return False
        worker = self._random.choice(at_work)
        if what in FAULTS:
            worker.suffer(what)
            return True
        return worker.kill(what)

    def strike_at_random(self, kills: int) -> None:
        roles = [ROLES[number % len(ROLES)] for number in range(kills)]
        count = max(kills // KILLS_PER_FAULT, len(FAULTS))
        faults = [FAULTS[number % len(FAULTS)] for number in range(count)]
        plan = self._random.sample(roles + faults, kills + count)
        pauses = [self._random.uniform(0, 0.4) for _ in plan]
        start = time.monotonic()
        for number, (what, pause) in enumerate(zip(plan, pauses, strict=True), 1):
            time.sleep(pause)
            until(functools.partial(self._strike, what))
            print(f"{number} at {time.monotonic() - start:.0f} s: {what}", file=sys.stderr)
        self.figures |= {"kills": Counter(roles), "faults": Counter(faults)}

    def audit(self) -> None:
        cluster = self._cluster
        jobs = [cluster.client.wait(job, timeout=600) for job in self._jobs]
        acknowledged = {trial for worker in self._workers for trial in worker.relay.acknowledged}
        rows = cluster.query("SELECT task_id, candidate FROM trials")
        stored = Counter(identity(*row) for row in rows)
        self.figures |= {
            "jobs": len(jobs),
            "trials acknowledged": len(acknowledged),
            "trials stored": len(rows),
            "trials by outcome": Counter(o for (o,) in cluster.query("SELECT outcome FROM trials")),
            "rounds lost": cluster.log("server").count("is lost"),
            "times that a worker fell sick": cluster.log("worker").count("The worker is sick"),
        }
        # Every config of these operators builds, and runs in microseconds.
        blamed = cluster.query(
            "SELECT outcome, seconds, error FROM trials "
            "WHERE outcome NOT IN ('ok', 'invalid') OR seconds > 1"
        )
        for trial in blamed:
            print("Blamed:", *trial, file=sys.stderr)
        self._expect("configs blamed", len(blamed))
        self._expect("jobs not succeeded", sum(job.state != "succeeded" for job in jobs))
        self._expect("jobs short of trials", sum(j.workloads[0].trials < TRIALS for j in jobs))
        self._expect("jobs doubled", len(list(cluster.client.jobs())) - len(jobs))
        self._expect("trials lost", len(acknowledged - set(stored)))
        self._expect("trials doubled", len(rows) - len(stored))
        self._expect("store damaged", cluster.query("PRAGMA integrity_check") != [("ok",)])
        processes = [worker.process for worker in self._workers]
        self._expect("workers that gave up", sum(p.poll() is not None for p in processes))
        owners = [process.pid for process in [self._server, *processes]]
        self._expect("orphans", len(family.orphans({*cluster.processes(), *self._seen}, owners)))

    def _claims(self, since: float) -> int:
        return len(self._cluster.query("SELECT 1 FROM rounds WHERE claimed_at > ?", since))

    def _time_moving_on(self, number: signal.Signals) -> float:
        """From the signal until the round is given up, and another worker has taken a new one."""
        until(lambda: self._claims(0) == WORKERS)
        losses, start = self._cluster.log("server").count("is lost"), time.time()
        self._workers[0].process.send_signal(number)
        until(lambda: self._cluster.log("server").count("is lost") > losses)
        given_up = time.time()
        until(lambda: self._claims(given_up))
        seconds = time.time() - start
        self._workers[0].restart()
        return seconds

    def time_the_bounds(self) -> None:
        job = self._cluster.client.submit(["dense:96x192,192x192"], trials=100_000)
        for name, number in (("killed", signal.SIGKILL), ("hung", signal.SIGSTOP)):
            seconds = self._time_moving_on(number)
            self._expect(f"seconds for a {name} worker's round", seconds, MOVE_ON_SECONDS)
        until(lambda: self._claims(0) == WORKERS)
        pids = [worker.process.pid for worker in self._workers]
        until(lambda: all(family.find(pid, "rpc server") for pid in pids))
        start = time.monotonic()
        self._cluster.client.cancel(job.id)
        until(lambda: not any(family.find(pid, "builder") for pid in pids))
        self._expect("seconds to cancel", time.monotonic() - start, CANCEL_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1, help="for the order of kills and the pauses")
    arguments = parser.parse_args()
    folder, start = Path(tempfile.mkdtemp(prefix="tunehub-soak-")), time.monotonic()
    print(f"Logs are in {folder}, and are kept if it fails.", file=sys.stderr)
    with contextlib.closing(Cluster(folder)) as cluster:
        soak = Soak(cluster, arguments.seed)
        soak.strike_at_random(arguments.kills)
        soak.audit()
        soak.time_the_bounds()
    seconds = round(time.monotonic() - start)
    print(json.dumps(soak.figures | {"seconds": seconds, "broken": soak.broken}, indent=2))
    if soak.broken:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
