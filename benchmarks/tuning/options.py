"""The command line of a benchmark against a stock tuner."""

import argparse
from pathlib import Path

from benchmarks.tuning.suite import SUITE


def read_options(
    description: str, has_peers: bool = False
) -> tuple[argparse.Namespace, dict[str, str]]:
    """The options, and the operators by their names."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--target", help="by default, this machine's best device")
    parser.add_argument("--layers", nargs="+", help="other operators than the suite's")
    parser.add_argument("--stock-trials", type=int, default=128)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--reuse-stock", action="store_true", help="take stock's side from the last run"
    )
    if has_peers:
        parser.add_argument("--xgb-only", action="store_true", help="run no other stock tuner")
    parser.add_argument("--folder", type=Path, default=Path("build/benchmark"))
    options = parser.parse_args()
    options.folder = options.folder.absolute()
    options.folder.mkdir(parents=True, exist_ok=True)
    return options, {layer: layer for layer in options.layers} if options.layers else SUITE
