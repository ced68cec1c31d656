"""What a slow link to a board costs: `python -m benchmarks.link [--delay-ms 50]`.

The board is this machine behind a real sshd. An emulated one would be slow enough to hide the link.
"""

import argparse
import asyncio
import contextlib
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from tests.boards.emulated import SshBoard
from tests.support.processes import Cluster

LAYERS = ["conv2d:1x64x28x28,64x64x3x3,padding=1", "dense:16x512,512x512"]
TRIALS, SEEDS, MOST = 32, range(3), 1.5


async def _forward(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float
) -> None:
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def deliver() -> None:
        while True:
            due, data = await under_way.get()
            await asyncio.sleep(due - time.monotonic())
            if not data:
                return writer.close()
            writer.write(data)

    delivering = asyncio.create_task(deliver())
    with contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            under_way.put_nowait((time.monotonic() + delay, data))
    under_way.put_nowait((time.monotonic() + delay, b""))
    await delivering


def delayed(port: int, round_trip: float) -> int:
    """Another port on loopback, through which each direction takes half the round trip longer."""

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(round_trip)  # TCP's own handshake
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        half = round_trip / 2
        await asyncio.gather(_forward(reader, requests, half), _forward(answers, writer, half))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(join, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])


def seconds_with(round_trip: float, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        board = stack.enter_context(contextlib.closing(SshBoard(Path(folder, "board"))))
        board.reach_at(delayed(board.port, round_trip))
        cluster = stack.enter_context(contextlib.closing(Cluster(Path(folder), **board.variables)))
        cluster.start_server()
        # The worker's builders share the board's cores, which must not pass for throttling.
        variables = {"TUNEHUB_SEED": seed, "TUNEHUB_THROTTLE_FACTOR": 4}
        cluster.start_worker("--ssh", "board", "--threads", 1, **variables)
        start = time.monotonic()
        job = cluster.tune(*LAYERS, trials=TRIALS)
        seconds = time.monotonic() - start
    if job.state != "succeeded":
        sys.exit(f"The job ended as {job.state}.")
    print(f"Seed {seed}, {round_trip * 1e3:.0f} ms: {seconds:.1f} s", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--delay-ms", type=float, default=50, help="added to each round trip")
    delay = parser.parse_args().delay_ms / 1e3
    ratio = statistics.median(seconds_with(delay, seed) / seconds_with(0, seed) for seed in SEEDS)
    print(f"With the delay a job takes {ratio:.2f} times as long. The target is {MOST}.")
    sys.exit(ratio > MOST)


if __name__ == "__main__":
    main()
