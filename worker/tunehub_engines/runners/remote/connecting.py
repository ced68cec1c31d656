"""Opens a session: with the agent through ssh, with a server, or with one that a tracker names."""

from __future__ import annotations

import contextlib
import math
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from typing import Any

from tvm.rpc import base

from tunehub_engines.protocol import Address, Crash, DeviceFault, cause_of
from tunehub_engines.runners.remote.wire import Connection

_GREETING = b"tunehub agent\n"
_CONNECT_SECONDS = 10
_PRIORITY = 1  # as TVM's own requests have
# A shell gives 128 and the signal. Any other signal comes from outside, as at a shutdown.
_CRASHES = {
    128 + number: number.name
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGABRT, signal.SIGFPE)
}
# TVM's Python server stops serving anyone once an answer cannot be delivered. So when our process
# is killed in the middle of a request, this program takes the answers and then hangs up.
_HANG_UP = """
import socket, sys
sys.stdin.read()
server = socket.socket(fileno=int(sys.argv[1]))
server.settimeout(float(sys.argv[2]))
server.shutdown(socket.SHUT_WR)
while server.recv(1 << 20):
    pass
"""
_hanging_up: list[subprocess.Popen[bytes]] = []


def _through_ssh(command: list[str], seconds: int) -> Connection:
    printed = tempfile.TemporaryFile()  # noqa: SIM115 (for as long as the session)
    ssh = subprocess.Popen(
        [*command, str(seconds)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=printed,
        cwd=tempfile.gettempdir(),
    )
    assert ssh.stdin and ssh.stdout

    def lost() -> Exception:
        status = ssh.wait()
        printed.seek(0)
        words = cause_of(printed.read().decode(errors="replace"))[-500:]
        if status in _CRASHES:
            return Crash(f"its process died of {_CRASHES[status]}. {words}")
        return DeviceFault(f"the link was lost: {words or f'ssh ended with {status}'}")

    return Connection(ssh.stdout, ssh.stdin, lost, _GREETING)


def _socket(host: str, port: int) -> socket.socket:
    """It notices within half a minute that the other machine is gone."""
    opened = socket.create_connection((host, port), _CONNECT_SECONDS)
    opened.settimeout(None)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {"NODELAY": 1, "KEEPIDLE": 5, "KEEPINTVL": 5, "KEEPCNT": 3}
    for name, value in options.items():
        opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, f"TCP_{name}"), value)
    return opened


def _number(peer: socket.socket) -> int:
    return int(struct.unpack("<i", base.recvall(peer, 4))[0])


def _greeted(peer: socket.socket, greeting: bytes) -> int | None:
    """Its answer. A tracker and a server each hang up on the other's greeting."""
    peer.sendall(greeting)
    try:
        return _number(peer)
    except OSError:
        return None


def _to_server(host: str, port: int, key: str, seconds: int) -> Connection:
    """A server that is in use answers when it is free. It ends our session after `seconds`."""
    server, greeting = _socket(host, port), f"client:{key} -timeout={seconds}".encode()
    code = _greeted(server, struct.pack("<ii", base.RPC_MAGIC, len(greeting)) + greeting)
    if code == base.RPC_CODE_MISMATCH:
        raise ConnectionError(f"it does not have the key {key!r}. Give its own with --key")
    if code != base.RPC_CODE_SUCCESS:
        raise ConnectionError("no tvm.rpc server answers there. For a tracker, use --tracker")
    base.recvall(server, _number(server))
    _hanging_up.append(
        subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _HANG_UP, str(server.fileno()), str(seconds)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[server.fileno()],
            start_new_session=True,
        )
    )
    # It may also have left. The worker finds that out by running a known-good kernel.
    lost = Crash(f"its process died, or the server at {host}:{port} went away")
    return Connection(server.makefile("rb"), server.makefile("wb"), lambda: lost)


def _through_tracker(host: str, port: int, key: str, seconds: int) -> Connection:
    with _socket(host, port) as tracker:

        def ask(*request: Any) -> Any:
            base.sendjson(tracker, request)
            return base.recvjson(tracker)[1]

        if _greeted(tracker, struct.pack("<i", base.RPC_TRACKER_MAGIC)) != base.RPC_TRACKER_MAGIC:
            raise ConnectionError("no tracker answers there. For a single server, use --rpc")
        servers = ask(base.TrackerCode.SUMMARY)["server_info"]
        keys = [server["key"].partition(":")[2] for server in servers]
        if key not in keys:
            known = ", ".join(sorted(set(keys))) or "none"
            raise ConnectionError(f"none of its servers has the key {key!r}. Its keys: {known}")

        def take_a_server() -> Connection:
            its_host, its_port, password = ask(base.TrackerCode.REQUEST, key, "", _PRIORITY)
            return _to_server(its_host, its_port, password, seconds)

        # The tracker does not know at once that a server has died, so each gets a turn.
        for _ in range(keys.count(key) - 1):
            with contextlib.suppress(OSError):
                return take_a_server()
        return take_a_server()


def connect(address: Address, seconds: float) -> Connection:
    """The board ends the session after `seconds`, which frees it from a kernel that hangs."""
    if address["command"]:
        return _through_ssh(address["command"], math.ceil(seconds))
    host, port = address["host"], address["port"]
    reach = _through_tracker if address["is_tracker"] else _to_server
    try:
        return reach(host, port, address["key"], math.ceil(seconds))
    except OSError as error:
        raise DeviceFault(f"no session with {host}:{port}: {error.strerror or error}") from None
