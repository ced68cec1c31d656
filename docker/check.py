#!/usr/bin/env python3
"""Builds the images, and checks the real compose file from outside. Needs only Docker and Python.

It uses a compose project and a port of its own, so a cluster on the same host is left alone.
"""

import argparse
import io
import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

PROJECT = "tunehub-check"
COMPOSE_FILE = Path(__file__).resolve().parents[1] / "docker-compose.yml"
COMPOSE = ("compose", "--project-name", PROJECT, "--file", str(COMPOSE_FILE))
# These outrank a .env file, which may describe a real cluster.
VARIABLES = {
    "TUNEHUB_PUBLISH_ADDRESS": "",
    "TUNEHUB_PUBLISH_PORT": "0",
    "TUNEHUB_JOIN": "",
    "TUNEHUB_JOIN_TOKEN": "",
    "COMPOSE_PROFILES": "",
}
PROFILES = ("cuda", "rocm", "board")
GPU_BUILDS = (
    ("autotvm", "cuda -arch=sm_52"),
    ("autotvm", "cuda -arch=sm_120"),
    ("metaschedule", "cuda -arch=sm_90"),
    ("autotvm", "rocm -mcpu=gfx942"),
    ("autotvm", "rocm -mcpu=gfx1100"),
)
# Two operators, so that each of two workers has one to take.
JOB = {
    "trials": 24,
    "workloads": [
        {"op": "conv2d", "input": [1, 16, 14, 14], "weight": [32, 16, 3, 3], "padding": 1},
        {"op": "dense", "input": [32, 64], "weight": [64, 64]},
    ],
}
JOB_SECONDS = 600
# As in docs/cluster.md.
RESTORE = "rm -f /data/tunehub.db* && cat > /data/tunehub.db"


def expect(holds: object, claim: str, evidence: object = "") -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}\n{evidence}")
    print(f"ok: {claim}", flush=True)


def docker(*arguments: str, stdin: bytes = b"", allow: int = 0) -> bytes:
    """Gives stdout. `allow` is an exit status that is an answer, not a failure."""
    done = subprocess.run(
        ["docker", *arguments], input=stdin, capture_output=True, env={**os.environ, **VARIABLES}
    )
    if done.returncode not in (0, allow):
        output = (done.stdout + done.stderr).decode(errors="replace")
        sys.exit(f"FAILED: docker {' '.join(arguments)}\n{output[-6000:]}")
    return done.stdout


def compose(*arguments: str, stdin: bytes = b"", allow: int = 0) -> str:
    return docker(*COMPOSE, *arguments, stdin=stdin, allow=allow).decode().strip()


def containers(*services: str) -> list[dict]:
    return json.loads(docker("inspect", *compose("ps", "--all", "--quiet", *services).split()))


class Cluster:
    """A started cluster, as a user outside it sees it."""

    def __init__(self, workers: int) -> None:
        compose("up", "--no-build", "--wait", "--scale", f"worker={workers}")
        self.address = compose("port", "server", "8000")
        self.secrets = {
            path: compose("exec", "-T", "server", "cat", path)
            for path in ("/data/token", "/secrets/workers/token", "/secrets/redis/password")
        }
        self.token, self.worker_token, _ = self.secrets.values()

    def request(self, path: str, token: str, body: object = None) -> tuple[int, bytes]:
        request = urllib.request.Request(
            f"http://{self.address}{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(request, timeout=30) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def ask(self, path: str, body: object = None) -> bytes:
        status, reply = self.request(path, self.token, body)
        if status >= 300:
            sys.exit(f"FAILED: {path} answered {status}\n{reply.decode()}")
        return reply


def run_job(cluster: Cluster, engine: str) -> str:
    """Gives the path of the job's log."""
    started = time.monotonic()
    job = json.loads(cluster.ask("/v1/jobs", {**JOB, "engine": engine}))
    while job["state"] in ("queued", "running") and time.monotonic() < started + JOB_SECONDS:
        time.sleep(1)
        job = json.loads(cluster.ask(f"/v1/jobs/{job['id']}"))
    seconds = time.monotonic() - started
    expect(job["state"] == "succeeded", f"a job for {engine} succeeds ({seconds:.0f} s)", job)
    return f"/v1/jobs/{job['id']}/log"


def check_autotvm_job(cluster: Cluster) -> str:
    """Gives the path of the job's log."""
    workers = json.loads(cluster.ask("/v1/workers"))["items"]
    expect(len(workers) == 2, "two workers have joined", workers)
    path = run_job(cluster, "autotvm")
    logs = compose("logs", "--no-color", "worker")
    searched = {line.split("|")[0].strip() for line in logs.splitlines() if "Search " in line}
    expect(len(searched) == 2, "both workers searched", logs)
    return path


def check_metaschedule_job(cluster: Cluster) -> None:
    database = zipfile.ZipFile(io.BytesIO(cluster.ask(run_job(cluster, "metaschedule"))))
    records = database.read("database_tuning_record.json").splitlines()
    expect(len(records) >= len(JOB["workloads"]), f"its database has {len(records)} records")


def check_relax_job(cluster: Cluster) -> None:
    records = cluster.ask(run_job(cluster, "relax")).splitlines()
    expect(len(records) == len(JOB["workloads"]), f"its log has {len(records)} records")


def check_access(cluster: Cluster) -> None:
    running = containers()
    published = [
        (port, binding["HostIp"])
        for container in running
        for port, bindings in container["NetworkSettings"]["Ports"].items()
        for binding in bindings or []
    ]
    expect(published == [("8000/tcp", "127.0.0.1")], "one port, on loopback", published)
    users = [docker("exec", container["Id"], "id", "-u").strip() for container in running]
    expect(b"0" not in users, "no container runs as root", users)
    statuses = [cluster.request("/v1/jobs", token)[0] for token in ("", cluster.worker_token)]
    expect(statuses == [401, 401], "jobs need the users' token", statuses)
    reply = compose("exec", "-T", "redis", "redis-cli", "ping")
    expect("NOAUTH" in reply, "Redis needs its password", reply)

    def worker_files_with(secret: str) -> str:
        search = ("grep", "-rlFf", "-", "/data", "/secrets", "/tmp", "/proc/self/environ")
        return compose("exec", "-T", "worker", *search, stdin=secret.encode(), allow=1)

    expect(worker_files_with(cluster.worker_token), "a worker can read its own token")
    expect(not worker_files_with(cluster.token), "a worker cannot read the users' token")
    places = {
        "the logs": compose("logs"),
        "the command lines": compose("top"),
        "the containers' settings": json.dumps(running),
    }
    for place, text in places.items():
        leaked = [path for path, secret in cluster.secrets.items() if secret in text]
        expect("redis" in text and not leaked, f"no secret is in {place}", leaked)


def check_cluster() -> None:
    first = Cluster(workers=2)
    path = check_autotvm_job(first)
    log = first.ask(path)
    records = [json.loads(line) for line in log.splitlines() if not line.startswith(b"#")]
    expect(len(records) >= len(JOB["workloads"]), f"its log has {len(records)} records", log)
    check_metaschedule_job(first)
    check_relax_job(first)
    check_access(first)
    compose("exec", "-T", "server", "tunehub", "backup", "/data/backup.db")
    backup = docker(*COMPOSE, "exec", "-T", "server", "cat", "/data/backup.db")

    compose("stop")
    statuses = {container["Name"]: container["State"]["ExitCode"] for container in containers()}
    expect(set(statuses.values()) == {0}, "every container stops cleanly", statuses)
    compose("down")
    second = Cluster(workers=2)
    expect(second.secrets == first.secrets, "the secrets outlast down and up")
    expect(second.ask(path) == log, "the log outlasts down and up")

    compose("down", "--volumes")
    compose("run", "--rm", "--no-deps", "-T", "server", "sh", "-c", RESTORE, stdin=backup)
    third = Cluster(workers=1)
    repeated = set(third.secrets.values()) & set(first.secrets.values())
    expect(not repeated, "a new cluster has new secrets")
    expect(third.ask(path) == log, "a backup restores the log into it")


def profiles() -> None:
    for profile in ("", *PROFILES):
        chosen = ("--profile", profile) if profile else ()
        workers = [n for n in compose(*chosen, "config", "--services").split() if "worker" in n]
        wanted = f"worker-{profile}".rstrip("-")
        expect(workers == [wanted], f"{wanted} shares its cores with no other worker", workers)


def build() -> None:
    # One at a time, so that each finds the layers that it shares with the one before.
    for service in ("redis", "server", "worker", *(f"worker-{name}" for name in PROFILES)):
        print(f"Building {service}...", flush=True)
        compose("build", service)


def cluster() -> None:
    compose("down", "--volumes")  # whatever a killed run has left
    try:
        check_cluster()
    except SystemExit:
        print(compose("logs", "--tail", "30"), file=sys.stderr)
        raise
    finally:
        compose("down", "--volumes")


def doctor() -> None:
    # Not through compose, which refuses to start these services on a host with no such GPU.
    confined = ("--read-only", "--tmpfs=/tmp:exec", "--cap-drop=ALL", "--network=none")
    for engine, target in GPU_BUILDS:
        kind = target.split()[0]
        command = ("tunehub", "doctor", "--engine", engine, "--target", target, "--json")
        reply = docker("run", "--rm", *confined, f"{PROJECT}-worker-{kind}", *command, allow=1)
        builds = reply and json.loads(reply)["builds"]
        expect(builds, f"the {kind} image's {engine} builds for {target}, offline", reply.decode())


def main() -> None:
    steps = {step.__name__: step for step in (profiles, build, cluster, doctor)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"any of {', '.join(steps)}; by default all")
    chosen = parser.parse_args().steps or list(steps)
    if unknown := [name for name in chosen if name not in steps]:
        parser.error(f"there is no step {unknown[0]}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))  # so that it cleans up
    for name in chosen:
        steps[name]()


if __name__ == "__main__":
    main()
