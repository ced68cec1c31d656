"""Tunes whole networks, from their files and from their warnings, and races the logs.

python -m benchmarks.networks [NETWORK...] [--target T] [--threads N] [--seeds N]

A network is an ONNX file, or one of resnet18, mobilenet-v2, encoder and branches. What a run has
finished is kept in the folder, and `--resume` goes on from there.
"""

import argparse
import os
import shutil
from pathlib import Path

from benchmarks.networks import report
from benchmarks.networks.runs import Network
from benchmarks.tuning.runs import resolve_target
from benchmarks.tuning.toolchain import Scripts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("networks", nargs="*", default=["resnet18", "mobilenet-v2", "encoder"])
    parser.add_argument("--target", help="by default, this machine's CPU")
    parser.add_argument("--threads", type=int, default=1, help="for tuning and for the race")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("build/benchmark"))
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args()
    os.environ["TVM_NUM_THREADS"] = str(options.threads)
    target = resolve_target(options.target)
    tvm = Scripts("autotvm", target, Path(__file__).parent, options.folder)
    home = tvm.folder / f"networks-{options.threads}"
    if not options.resume:
        shutil.rmtree(home, ignore_errors=True)
    networks = [Network(name, tvm, home, options.seeds) for name in options.networks]
    for network in networks:
        network.tune()
    for seed in range(options.seeds):
        # As one store would hold them. Where the networks share an operator, TVM takes the faster.
        logs = [network.file("shared", seed).read_text() for network in networks]
        (home / f"shared-{seed}.log").write_text("".join(logs))
    races = {network.name: network.race(options.threads) for network in networks}
    print(f"Target: {target}. Times are over ONNX Runtime's, with conversions in brackets.\n")
    print(report.races(races, {network.name: network.tuning_seconds() for network in networks}))
    if options.threads == 1:
        print(f"\n{report.kernels({network.name: network.kernels() for network in networks})}")


if __name__ == "__main__":
    main()
