"""Enabling a back end and describing its device, and what is said when either cannot be done."""

import subprocess

import pytest

from tests.engines.gpu_runner import finish, run, start
from tests.gpu_stand_in import MI50, RTX_3090


@pytest.fixture(scope="module")
def old_nvidia_driver(tmp_path_factory):
    """An environment with a libcuda.so.1 that knows only its version, CUDA 11.4."""
    folder = tmp_path_factory.mktemp("driver")
    subprocess.run(
        ["g++", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "libcuda.so.1"],
        input=b"int cuDriverGetVersion(int* version) { *version = 11040; return 0; }",
        check=True,
    )
    return {"LD_LIBRARY_PATH": str(folder)}


def missing(toolchain, kind, **options):
    return run(toolchain(kind), "describe", kind=kind, **options)["missing"]


@pytest.mark.slow
def test_two_processes_compile_an_addon_once(toolchain, tmp_path):
    tools, cache = toolchain("opencl"), tmp_path / "addons"
    processes = [start(tools, "describe", kind="opencl", cache=cache) for _ in range(2)]
    results = [finish(process) for process in processes]
    assert all(device["model"] for device, _ in results)
    assert sum(errors.count("Compiling the opencl add-on") for _, errors in results) == 1
    assert sorted(path.suffix for path in cache.iterdir()) == [".lock", ".so"]

    moved = cache.rename(tmp_path / "moved")
    no_compiler = {"PATH": str(tmp_path)}
    assert run(tools, "describe", kind="opencl", cache=moved, environment=no_compiler)["model"]


@pytest.mark.parametrize(
    # TVM itself asks the driver when it parses a ROCm target.
    ("kind", "target"),
    [("cuda", "cuda -arch=sm_90"), ("opencl", "opencl"), ("rocm", None)],
)
def test_no_driver_is_touched(toolchain, old_nvidia_driver, kind, target):
    found = run(
        toolchain(kind), "footprint", kind=kind, target=target, environment=old_nvidia_driver
    )
    assert found == {"new_threads": 0, "drivers": [], "files": []}


def test_a_missing_compiler_is_named(toolchain, tmp_path):
    message = missing(toolchain, "opencl", cache=tmp_path, environment={"PATH": str(tmp_path)})
    assert "apt-get install g++" in message


def test_an_icd_loader_that_does_not_load_is_named(toolchain, tmp_path):
    (tmp_path / "libOpenCL.so.1").touch()
    message = missing(toolchain, "opencl", environment={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "apt-get install ocl-icd-libopencl1" in message


def test_all_missing_rocm_tools_are_named_at_once(toolchain, tmp_path):
    nowhere = {"PATH": str(tmp_path), "ROCM_PATH": str(tmp_path)}
    message = missing(toolchain, "rocm", environment=nowhere)
    assert "apt-get install libamdhip64-dev lld-22 llvm-22 rocm-device-libs" in message


def test_missing_python_packages_are_named(toolchain):
    message = run(toolchain("opencl"), "describe", kind="cuda")["missing"]
    assert "nvidia-cuda-nvrtc" in message
    assert "requirements/autotvm-cuda.txt" in message


def test_a_users_own_tvm_is_only_checked(toolchain):
    message = missing(toolchain, "cuda", cache=None)
    assert "has no cuda code generator or runtime" in message
    assert "USE_CUDA" in message


def test_a_missing_cuda_device_is_explained(toolchain):
    message = missing(toolchain, "cuda", environment={"CUDA_VISIBLE_DEVICES": "-1"})
    assert message.startswith("There is no cuda device.")
    assert "NVIDIA driver" in message


def test_an_old_nvidia_driver_is_explained(toolchain, old_nvidia_driver):
    message = missing(toolchain, "cuda", environment=old_nvidia_driver)
    assert "supports CUDA 11.4" in message
    assert "release 525 or later" in message


def test_a_missing_rocm_device_is_explained(toolchain):
    message = missing(toolchain, "rocm", environment={"HIP_VISIBLE_DEVICES": "-1"})
    assert message.startswith("There is no rocm device.")
    assert "/dev/" in message or "rocminfo" in message


def test_a_missing_opencl_driver_is_explained(toolchain, tmp_path):
    message = missing(toolchain, "opencl", environment={"OCL_ICD_VENDORS": str(tmp_path)})
    assert f"No driver (ICD) is registered in {tmp_path}" in message
    assert "pocl-opencl-icd" in message


def test_an_index_beyond_the_last_device_is_explained(toolchain):
    assert "no opencl device 99: this machine has" in missing(toolchain, "opencl", index=99)


@pytest.mark.parametrize(
    ("card", "flag", "shared", "depth", "int8_peak"),
    [(RTX_3090, "-arch=sm_86", 49152, 64, 284e12), (MI50, "-mcpu=gfx906", 65536, 1024, 53e12)],
)
def test_a_gpu_is_described(toolchain, stand_in, card, flag, shared, depth, int8_peak):
    variables = stand_in(card).variables

    device = run(toolchain(card.kind), "describe", kind=card.kind, environment=variables)

    assert (device["model"], device["units"], device["on_host"]) == (card.name, card.units, False)
    assert device["limits"] == {
        "max_threads_per_block": 1024,
        "max_shared_memory_per_block": shared,
        "max_thread_x": 1024,
        "max_thread_y": 1024,
        "max_thread_z": depth,
    }
    assert device["target"] == (
        f"{card.kind} {flag} -max_threads_per_block=1024 -max_shared_memory_per_block={shared} "
        f"-thread_warp_size={card.warp}"
    )
    assert device["peak_flops"] > int8_peak


def test_a_gpu_is_warmed_up_before_it_is_timed(toolchain, stand_in, tmp_path):
    """The stand-in's clock counts the CPU time of a kernel, which no other load stretches so."""
    gpu = stand_in(RTX_3090)

    with gpu.with_slow_clocks():
        times = run(toolchain("cuda"), "clocks", folder=tmp_path, environment=gpu.variables)

    assert max(times["measure"], times["race"]) < times["cold"] / 4
