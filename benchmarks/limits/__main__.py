"""Prints each figure beside its target, and exits with 1 if one is missed.

python -m benchmarks.limits [ROW...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.limits import kernels, server
from benchmarks.limits.figures import Row

ROWS: dict[str, Row] = {
    "backlog": server.backlog,
    "unchanged-log": server.unchanged_log,
    "farm": server.farm,
    "claim": server.claim,
    "long-kernel": kernels.long_kernel,
    "large-tensor": kernels.large_tensor,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"There is no row {unknown[0]}. Choose from {', '.join(ROWS)}.")
    missed = False
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for figure in ROWS[name](Path(folder)):
                verdict = "holds" if figure.holds else "MISSED"
                print(
                    f"{name}: {figure.what}: {figure.measured} (target: {figure.target}) {verdict}",
                    flush=True,
                )
                missed |= not figure.holds
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
