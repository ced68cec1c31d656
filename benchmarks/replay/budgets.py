"""Shows where a search should stop, from replays that go on long after it would have.

python -m benchmarks.replay.budgets FILE...

The pools have all the logged configs: those that a tuner picked are the best known of each space.
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.replay import logs, ours
from benchmarks.replay.pools import pools_of

_LAYERS_A_TEMPLATE = 12
_REAL_GAIN = 1.02
# The fewest trials, and after how many with no real gain it stops.
_BUDGETS = [(12, 8), (20, 12), (32, 20), (64, 32), (128, 64)]
_TRIALS = 256


def stop(seconds: list[float], fewest: int, patience: int) -> int:
    """How many of these trials the service would run."""
    to_beat, gained_at = seconds[0], 1
    for count, time in enumerate(seconds, 1):
        if time * _REAL_GAIN < to_beat:
            to_beat, gained_at = time, count
        if count >= max(fewest, gained_at + patience):
            return count
    return len(seconds)


def _report(file: Path) -> Table:
    runs: dict[str, list[tuple[list[float], float]]] = defaultdict(list)
    for pool in pools_of(logs.read(file, logs.FOLDER), runs=1, only_drawn=False):
        if len(own := runs[pool.workload.name]) < _LAYERS_A_TEMPLATE:
            pool.seeds = 1
            (order,) = ours.orders(pool, file.name, enough=1, most=_TRIALS)
            # Once it has the pool's best, later trials can only count as no gain.
            seconds = pool.seconds[order[:_TRIALS]].tolist()
            own.append((seconds + [max(seconds)] * (_TRIALS - len(seconds)), pool.seconds.min()))
    title = f"{file.name}: share of the best speed (trials)"
    table = Table("Template", *(f"{a}, {b}" for a, b in _BUDGETS), title=title)
    for template, own in runs.items():
        cells = []
        for budget in _BUDGETS:
            ends = [(seconds[: stop(seconds, *budget)], best) for seconds, best in own]
            share = statistics.fmean(best / min(tried) for tried, best in ends)
            cells.append(f"{share:.2f} ({statistics.fmean(len(tried) for tried, _ in ends):.0f})")
        table.add_row(template, *cells)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    for file in parser.parse_args().files:
        Console().print(_report(file))


if __name__ == "__main__":
    main()
