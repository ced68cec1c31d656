"""CUDA and ROCm candidates become real device binaries, with no GPU at hand."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.engines.gpu_elf import read_elf
from tests.engines.gpu_runner import run
from tests.support.marks import slow

EM_CUDA, EM_AMDGPU = 190, 224
CANDIDATES = ["direct", "direct_float16", "winograd", "dense", "dense_large"]
ALWAYS_BUILT = ["maths_float32", "maths_float16", "model"]


def build(toolchain, folder, kind, target, candidates, cuda=13):
    paths = run(
        toolchain(kind, cuda=cuda),
        "binaries",
        kind=kind,
        target=target,
        candidates=candidates,
        folder=folder,
    )
    assert list(paths) == candidates + ALWAYS_BUILT, paths
    return {name: Path(path) for name, path in paths.items()}


def check_kernels(name, elf):
    prefix = "tvmgen_default_fused_" if name == "model" else f"{name}_kernel"
    kernels = {kernel: size for kernel, size in elf.functions.items() if kernel.startswith(prefix)}
    # Winograd transforms, multiplies and transforms back; the model has a convolution and softmax.
    assert len(kernels) >= {"winograd": 3, "model": 2}.get(name, 1), (name, elf.functions)
    assert max(kernels.values()) > 64


@pytest.mark.parametrize(("cuda", "arch"), [*slow((12, 61), (12, 70)), (13, 120)])
def test_cuda_builds_cubins(toolchain, tmp_path, cuda, arch):
    candidates = [*CANDIDATES, "int8", *(["tensorcore"] if arch >= 70 else [])]
    paths = build(toolchain, tmp_path, "cuda", f"cuda -arch=sm_{arch}", candidates, cuda)
    for name, path in paths.items():
        elf = read_elf(path)
        assert elf.machine == EM_CUDA
        assert elf.flags >> (8 if elf.abi_version >= 8 else 0) & 0xFF == arch
        check_kernels(name, elf)


@pytest.fixture(scope="module", params=["gfx906", *slow("gfx90a")])
def hsacos(request, toolchain, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return request.param, build(
        toolchain, folder, "rocm", f"rocm -mcpu={request.param}", CANDIDATES
    )


def disassemble(path):
    return subprocess.check_output(["llvm-objdump-22", "-d", path], text=True)


def test_rocm_builds_code_objects(hsacos):
    arch, paths = hsacos
    for name, path in paths.items():
        elf = read_elf(path)
        assert elf.machine == EM_AMDGPU
        assert elf.flags & 0xFF == {"gfx906": 0x2F, "gfx90a": 0x3F}[arch]
        assert elf.abi_version == 2  # Code object version 4.
        assert not elf.undefined
        check_kernels(name, elf)
        assert {f"{kernel}.kd" for kernel in elf.functions} <= elf.defined


def test_rocm_kernels_may_be_launched_with_1024_threads(hsacos):
    notes = subprocess.check_output(
        ["llvm-readelf-22", "--notes", hsacos[1]["winograd"]], text=True
    )
    assert set(re.findall(r"max_flat_workgroup_size: +(\d+)", notes)) == {"1024"}


def test_rocm_uses_half_precision_and_the_device_library(hsacos):
    _, paths = hsacos
    assert re.search(r"v_(pk_)?(fma|mac|mad)\w*_f16", disassemble(paths["direct_float16"]))
    assert "v_exp_f32" in disassemble(paths["maths_float32"])


def test_rocm_finishes_shared_stores_before_a_barrier(hsacos):
    pending, barriers = False, 0
    for line in disassemble(hsacos[1]["direct"]).splitlines():
        if "ds_write" in line:
            pending = True
        elif "lgkmcnt(0)" in line:
            pending = False
        elif "s_barrier" in line:
            assert not pending, line
            barriers += 1
    assert barriers


@pytest.mark.parametrize(
    ("kind", "target", "message"),
    [
        ("cuda", "cuda -arch=sm_61", "sm_75 and later, not sm_61"),
        ("rocm", "rocm -mcpu=gfx999", "'gfx999' is not a recognized processor"),
    ],
)
def test_an_architecture_that_cannot_be_built_for_is_named(toolchain, kind, target, message):
    assert message in run(toolchain(kind), "build_error", kind=kind, target=target)
