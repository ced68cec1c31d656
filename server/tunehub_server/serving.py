"""Runs the server: takes the data folder, opens the store and the queue, and listens."""

import contextlib
import gc
import ipaddress
import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import filelock
import uvicorn

from tunehub_core import limits
from tunehub_core.errors import InputError, TuneHubError
from tunehub_server.http.app import create_app
from tunehub_server.http.gate import Access
from tunehub_server.reports.metrics import BusyClock, Metrics
from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.scheduling.round_queue import RoundQueue
from tunehub_server.scheduling.scheduler import Scheduler
from tunehub_server.settings import ServerSettings
from tunehub_server.store.data_folder import make_private
from tunehub_server.store.database import FILE_NAME, Database

logger = logging.getLogger(__name__)

_TICK_SECONDS = 1
_SAMPLE_SECONDS = 0.5
_SHUTDOWN_SECONDS = 5


def _listen(host: str, port: int, access: Access) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (access.token or ipaddress.ip_address(address[0]).is_loopback):
            raise InputError(
                f"Refusing to listen on {host} without a token: anyone who reached it "
                "could use your devices. Set TUNEHUB_TOKEN, or use --host 127.0.0.1."
            )
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise TuneHubError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _sole_use(data_dir: Path) -> contextlib.AbstractContextManager[object]:
    try:
        make_private(data_dir)
        return filelock.FileLock(data_dir / "lock", mode=0o600).acquire(timeout=1)
    except filelock.Timeout:
        raise TuneHubError(
            f"Another TuneHub is using {data_dir}. If that is `tunehub serve`, give its address "
            "with --server. Otherwise wait for it to end, or choose another --data-dir."
        ) from None
    except OSError as error:
        raise TuneHubError(
            f"Cannot use {data_dir}: {error.strerror}. Choose another --data-dir."
        ) from None


def _with_worker_token(access: Access, data_dir: Path) -> Access:
    """Where users need a token, workers need one too, and not the same."""
    if access.token and not access.worker_token:
        path = data_dir / "worker-token"
        if not (path.exists() and path.read_text().strip()):
            path.write_text(secrets.token_urlsafe(32) + "\n")
        logger.info("Workers need TUNEHUB_WORKER_TOKEN, which is in %s", path)
        return replace(access, worker_token=path.read_text().strip())
    if access.token and access.token == access.worker_token:
        raise InputError("TUNEHUB_WORKER_TOKEN must differ from TUNEHUB_TOKEN. Change or unset it.")
    return access


@contextlib.contextmanager
def _every(seconds: float, step: Callable[[], None]) -> Iterator[None]:
    """Repeats the step on a thread of its own."""
    done = threading.Event()

    def loop() -> None:
        while not done.wait(seconds):
            try:
                step()
            except Exception:
                logger.exception("Housekeeping failed, and will be tried again")

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def serve(settings: ServerSettings, private: bool = False, resume: bool = False) -> None:
    """Serve until SIGTERM or SIGINT, and print the address once connections are taken.

    A `private` server's jobs end with it, unless the next one is told to `resume` them.
    """
    os.umask(0o077)  # whatever the server writes is for its owner alone
    data_dir, secret = settings.data_dir, settings.secret
    access = Access(secret("token"), secret("worker_token"), settings.open_reading)
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen(settings.host, settings.port, access))
        stack.enter_context(_sole_use(data_dir))
        access = _with_worker_token(access, data_dir)
        database = stack.enter_context(contextlib.closing(Database(data_dir / FILE_NAME)))
        queue = RoundQueue(secret("redis"), secret("worker_redis"))
        stack.callback(queue.close)
        if not private:  # Most commands only read their store, and so need no Redis.
            queue.open()
        stack.enter_context(_every(_TICK_SECONDS, queue.keep_alive))
        fleet = Fleet(settings.lease_seconds)
        scheduler = Scheduler(database, fleet, queue, private, resume)
        stack.enter_context(_every(_TICK_SECONDS, scheduler.tick))
        clock = BusyClock(database, fleet)
        stack.enter_context(_every(_SAMPLE_SECONDS, clock.sample))
        config = uvicorn.Config(
            create_app(scheduler, Metrics(scheduler, clock), access),
            # httptools, which uvicorn prefers if it is installed, buffers headers without limit.
            http="h11",
            # h11's refusal does not name the limit, so leave room for the gate to give its own.
            h11_max_incomplete_event_size=2 * limits.HEADER_BYTES,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)

        def stop_if_redis_is_too_old() -> None:
            if queue.refusal:
                server.should_exit = True

        stack.enter_context(_every(_TICK_SECONDS, stop_if_redis_is_too_old))
        # uvicorn raises the signal again when it has stopped, which must not skip the clean-up.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        host, port = listener.getsockname()[:2]
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        print(f"TuneHub is listening on {address}", flush=True)
        gc.freeze()  # or every full collection walks all that was imported, while requests wait
        server.run(sockets=[listener])
        if queue.refusal:
            raise queue.refusal
