"""Oclgrind, as the worker sets it up, on a sound kernel that its optimiser gets wrong."""

from tests.support.logged import line, tensor
from tunehub_worker import sanitizers

SPLITS = {"f": [1, 8, 1], "y": [1, 2, 1], "x": [1, 14, 1], "rc": [16], "ry": [3], "rx": [3]}


def test_guarded_reads_of_padding_are_not_reported(toolchain, user_build, tmp_path):
    tensors = tensor(1, 16, 14, 14), tensor(8, 16, 3, 3)
    key = ["conv2d_nchw.cuda", *tensors, [1, 1], [1, 1, 1, 1], [1, 1], "float32"]
    knobs = [[f"tile_{axis}", "sp", [-1, *sizes]] for axis, sizes in SPLITS.items()]
    knobs += [["auto_unroll_max_step", "ot", 1500], ["unroll_explicit", "ot", 1]]
    (log := tmp_path / "tuned.log").write_text(line(key, knobs, "opencl"))
    report = tmp_path / "report"
    oclgrind = sanitizers._oclgrind(toolchain("opencl"), str(report))

    printed, _ = user_build("conv_and_dense", "opencl", log, **oclgrind.variables)

    assert "conv2d_nchw.cuda" not in printed
    assert "Invalid" not in report.read_text()
