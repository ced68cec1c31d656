"""The MetaSchedule engine by itself: its verification, and its CUDA builds with no GPU."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.engines.gpu_elf import read_elf
from tests.support.processes import ENGINES_PATH

EM_CUDA = 190


def run(toolchain, scenario, folder, **variables):
    done = subprocess.run(
        [toolchain.python, Path(__file__).with_name("metaschedule_scenarios.py"), scenario, folder],
        env=toolchain.environment()
        | {"PYTHONPATH": ENGINES_PATH, "TVM_NUM_THREADS": "1"}
        | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_a_wrong_result_and_a_stray_write_are_refused(toolchain, tmp_path):
    found = run(toolchain("cpu", "metaschedule"), "verdicts", tmp_path)

    assert found["sound"] == ["reference", "memory"]
    assert "outputs are wrong" in found["wrong"]
    assert "4 bytes past" in found["stray"]


def test_a_trial_times_the_kernel_that_a_model_will_get(toolchain, tmp_path):
    assert run(toolchain("cpu", "metaschedule"), "trials_and_records", tmp_path) == [True] * 6


def test_the_fallback_is_a_record_only_where_it_keeps_the_untuned_loops(toolchain, tmp_path):
    found = run(toolchain("cpu", "metaschedule"), "fallback_records", tmp_path)

    padding, sums, epilogue = [16, 18, 18], [32, 16, 16, 16, 3, 3], [32, 16, 16]
    assert found["cpu"] == [padding, sums, epilogue]
    assert "DLight" in found["gpu"]


def make_idle_driver(toolchain, folder):
    """TVM's CUDA runtime, which makes the cubins, loads only beside something named libcuda."""
    (runtime,) = toolchain.python.parents[1].glob("lib/*/site-packages/tvm/lib/*runtime_cuda.so")
    symbols = subprocess.check_output(["nm", "-D", "--undefined-only", runtime], text=True)
    source = "".join(
        f"int {name}() {{ return 100; }}" for name in re.findall(r"\bcu[A-Z]\w+", symbols)
    )
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)


@pytest.mark.slow
def test_cuda_candidates_build_to_cubins(toolchain, tmp_path):
    chain = toolchain("cuda", "metaschedule")
    make_idle_driver(chain, tmp_path)

    libraries = run(chain, "cuda_libraries", tmp_path, LD_LIBRARY_PATH=str(tmp_path))

    assert len(libraries) == 9
    for library in map(Path, libraries):
        content, cubin = library.read_bytes(), library.with_suffix(".cubin")
        cubin.write_bytes(content[content.index(b"\x7fELF", 1) :])
        elf = read_elf(cubin)
        assert (elf.machine, elf.flags >> 8 & 0xFF) == (EM_CUDA, 90)
        assert max(elf.functions.values()) > 64
