import pytest
from pydantic import ValidationError

from tunehub_core.targets import parse_target
from tunehub_core.targets.devices import Device

CPU = Device(
    name="llvm-znver3-1t",
    kind="cpu",
    model="AMD EPYC",
    target="llvm -mcpu=znver3",
    machine="x86_64",
    architectures=["znver3", "haswell"],
    features=["avx2", "fma"],
    threads=1,
)
GPU = Device(
    name="cuda-h100", kind="cuda", model="H100", target="cuda -arch=sm_90", architectures=["sm_90"]
)


@pytest.mark.parametrize(
    ("device", "target"),
    [
        (CPU, "llvm"),
        (CPU, "llvm -mcpu=haswell -mattr=+avx2,-avx512f"),
        (CPU, "llvm -mtriple=amd64-unknown-freebsd"),
        (GPU, "cuda"),
        (GPU, "cuda -arch=sm_90 -model=other"),
    ],
)
def test_a_target_that_runs(device, target):
    assert device.why_not(parse_target(target)) is None


@pytest.mark.parametrize(
    ("device", "target", "words"),
    [
        (CPU, "cuda", "runs llvm, not cuda"),
        (CPU, "llvm -mcpu=skylake-avx512", "its own target is 'llvm -mcpu=znver3'"),
        (CPU, "llvm -mtriple=aarch64-linux-gnu", "is x86_64, not aarch64"),
        (CPU, "llvm -mattr=+avx2,+avx512f", "lacks avx512f"),
        (GPU, "cuda -arch=sm_100", "-arch=sm_100"),
        (GPU, "opencl", "not opencl"),
    ],
)
def test_a_target_that_does_not_run(device, target, words):
    assert words in device.why_not(parse_target(target))


@pytest.mark.parametrize(
    ("device", "asked", "tuned"),
    [
        (CPU, None, "llvm -mcpu=znver3"),
        (CPU, "llvm -keys=cpu", "llvm"),
        (GPU, "cuda -model=unknown", "cuda -arch=sm_90"),
        (GPU, "cuda -arch=sm_80", "cuda -arch=sm_80"),
    ],
)
def test_the_tuning_target_is_what_the_users_build_will_have(device, asked, tuned):
    assert str(device.tuning_target(asked and parse_target(asked))) == tuned


@pytest.mark.parametrize("change", [{"name": "../etc"}, {"name": "a\n"}, {"target": "llvm -x"}])
def test_a_bad_device_is_refused(change):
    with pytest.raises(ValidationError):
        Device.model_validate(CPU.model_dump() | change)
