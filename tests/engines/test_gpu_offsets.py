"""Views at an offset alias their array, and compiled kernels accept them."""

import pytest

from tests.engines.gpu_runner import run
from tests.gpu_stand_in import MI50, RTX_3090


@pytest.mark.parametrize("kind", ["cpu", "opencl", "cuda", "rocm"])
def test_a_kernel_reads_and_writes_through_views(toolchain, stand_in, kind):
    card = {"cuda": RTX_3090, "rocm": MI50}.get(kind)
    tools = toolchain("opencl" if kind == "cpu" else kind)

    answer = run(tools, "views", kind=kind, environment=card and stand_in(card).variables)

    written = list(range(1025, 1089))
    assert answer["whole"] == [*range(2048), *written, *range(2112, 3072)]
    assert answer["orphan"] == written
    assert answer.get("leaked", 0) == 0
    misaligned, negative, too_long = answer["refusals"]
    assert "multiple of 4096, not at 64" in misaligned
    assert "not at -4096" in negative
    assert "4100 bytes at 8192 does not fit an array of 12288" in too_long
