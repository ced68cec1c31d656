"""Builds networks with the rules' kernels in today's TVM, and races them with ONNX Runtime.

python -m benchmarks.kernels [NETWORK...]

A network is an ONNX file with fixed shapes, or one of resnet18, mobilenet-v2, encoder and branches.
"""

import argparse
import os
from pathlib import Path
from statistics import geometric_mean

from benchmarks.tuning.toolchain import Scripts

_ZOO = Path(__file__).parents[1] / "networks/in_tvm/zoo.py"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("networks", nargs="*", default=["resnet18", "mobilenet-v2", "encoder"])
    parser.add_argument("--folder", type=Path, default=Path("build/benchmark"))
    options = parser.parse_args()
    os.environ["TVM_NUM_THREADS"] = "1"
    tvm = Scripts("relax", "llvm", Path(__file__).parent, options.folder)
    print("| Network | ONNX Runtime, ms | TuneHub, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    ratios = []
    for name in options.networks:
        model = Path(name).absolute() if name.endswith(".onnx") else tvm.folder / f"{name}.onnx"
        if not model.exists():
            tvm.text_of(_ZOO, name, model)
        theirs, ours, ratio = tvm.script("race.py", model)
        print(f"| {model.stem} | {theirs:.1f} | {ours:.1f} | {ratio:.2f} |", flush=True)
        ratios.append(ratio)
    print(f"| Geometric mean | | | {geometric_mean(ratios):.2f} |")


if __name__ == "__main__":
    main()
