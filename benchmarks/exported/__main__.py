"""Tunes exported models, and holds a plain build with each log against ONNX Runtime.

    python benchmarks/exported/write.py build/exported     # in an environment with PyTorch
    python -m benchmarks.exported build/exported/*.onnx

The build runs the lines that `tunehub tune` printed, in a TVM that has nothing of TuneHub's.
"""

import argparse
import contextlib
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import processes
from tunehub import _models
from tunehub_worker import toolchains
from tunehub_worker.settings import WorkerSettings

PLAIN_BUILD = Path(processes.__file__).with_name("printed_build.py")
SIZES = {"<batch_size>": "batch_size=1", "<sequence_length>": "sequence_length=32"}


def report(cluster: processes.Cluster, model: Path, trials: int) -> bool:
    """Prints the model's row, and says whether all is as it should be."""
    dimensions = {size for shape in _models.outline_of(model).inputs.values() for size in shape}
    shapes = [f"--input-shape={text}" for name, text in SIZES.items() if name in dimensions]
    log = cluster.folder / f"{model.stem}.log"
    printed = cluster.run("tune", model, "--trials", trials, "-o", log, *shapes).stdout
    print(printed, file=sys.stderr)
    job = cluster.client.job(next(cluster.client.jobs()).id)
    if not job.model.check:
        print(f"| {model.stem} | {job.state}: {job.model.reason} |")
        return False
    lines = re.findall(r"^    (.*)", printed.partition("Build with it")[2], re.M)
    chain = toolchains.managed("autotvm", "cpu", WorkerSettings().cache_dir)
    answer = subprocess.check_output(
        [chain.python, PLAIN_BUILD, model],
        input="\n".join(lines).encode(),
        env=chain.environment(),
        cwd=model.parent,
    )
    plain = json.loads(answer)
    print(
        f"| {model.stem} | {', '.join(job.model.rewritten)} | {job.resolved} of {job.total} "
        f"| {plain['warnings']} | {plain['error']:.1e} |",
        flush=True,
    )
    tolerance = 0.1 if "int8" in model.stem else 1e-3
    agrees = job.model.check.matches_onnxruntime and plain["error"] < tolerance
    return bool(agrees and not plain["warnings"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--trials", type=int, default=1)
    options = parser.parse_args()
    print("| Model | Rewritten | Operators resolved | Warnings | Off ONNX Runtime |")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(processes.Cluster(Path(folder))) as cluster,
    ):
        cluster.start_server()
        cluster.start_worker()
        sound = [report(cluster, model.absolute(), options.trials) for model in options.models]
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
