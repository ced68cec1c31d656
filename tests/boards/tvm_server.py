"""Runs TVM's own tracker or RPC server on loopback, and prints its port. It runs in a toolchain.

    tvm_server.py tracker
    tvm_server.py server KEY TRACKER_PORT [EMULATOR AGENT]

With an emulator, each session runs in TVM's runtime for that processor, which the agent is.
"""

import os
import subprocess
import sys
from pathlib import Path

from tvm.rpc import server, tracker

from tunehub_engines.autotvm import gpu

HOST, PORTS = "127.0.0.1", (20000 + os.getpid() % 9000, 30000)


def emulated(command):
    def serve(peer, *_):
        runtime = subprocess.Popen(
            [*command, "3600"], stdin=peer, stdout=subprocess.PIPE, bufsize=0
        )
        while runtime.stdout.readline() != b"tunehub agent\n":
            pass
        while answer := runtime.stdout.read(1 << 16):
            peer.sendall(answer)
        sys.exit(runtime.wait())

    return serve


def main(role, key="", tracker_port="0", *command):
    if role == "tracker":
        running = tracker.PopenTrackerServerState(HOST, *PORTS, silent=True)
    else:
        if command:
            server._serve_loop = emulated(command)
        if kind := os.environ.get("GPU"):
            gpu.enable(kind, Path(os.environ["ADDONS"]))  # stands in for a TVM built for the GPU
        joins = (HOST, int(tracker_port)) if int(tracker_port) else None
        running = server.PopenRPCServerState(HOST, *PORTS, tracker_addr=joins, key=key)
    print(running.port, flush=True)
    running.thread.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
