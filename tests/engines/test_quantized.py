"""Products of bytes are exact or refused, also where x86's instructions saturate."""

import json
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import ENGINES_PATH
from tunehub_core.operators.layers import parse_layer

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs code for AVX2")

BYTES = "dtype=uint8,weight_dtype=int8"
PLANS = [
    (f"conv2d:1x16x8x8,16x16x1x1,{BYTES}", "core-avx2", "saturates"),
    ("conv2d:1x3x8x8,5x3x3x3,dtype=int8", "nehalem", "saturates"),
    (f"dense:4x16,16x16,{BYTES}", "skylake-avx512", "saturates"),
    ("batch_matmul:2x4x16,2x16x16,dtype=int8", "skylake-avx512", "saturates"),
    (f"conv2d:1x16x8x8,16x16x1x1,{BYTES}", "alderlake", "cannot be built"),
    (f"dense:4x16,16x16,{BYTES}", "core-avx2", "dense_pack.x86"),
]


@pytest.fixture
def scenario(toolchain):
    def run(*arguments, prefix=()):
        chain, script = toolchain(), Path(__file__).with_name("quantized_scenarios.py")
        done = subprocess.run(
            [*prefix, chain.python, script, *arguments],
            env=chain.environment() | {"PYTHONPATH": ENGINES_PATH},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_a_template_that_cannot_be_right_is_refused_before_any_trial(scenario):
    cases = [[parse_layer(layer).model_dump(), f"llvm -mcpu={cpu}"] for layer, cpu, _ in PLANS]

    found = scenario("plans", *map(json.dumps, cases))

    for (layer, cpu, words), answer in zip(PLANS, found, strict=True):
        assert words in answer, (layer, cpu)


def test_a_rewritten_product_gives_every_output_of_onnxs_reference(scenario):
    wrong = scenario("rewritten")

    assert set(wrong.values()) == {0}, wrong


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_the_reference_is_exact_on_a_processor_where_onnx_runtime_saturates(scenario):
    wrong = scenario("exact_reference", prefix=["qemu-x86_64", "-cpu", "Haswell"])

    assert any(wrong["as sent"].values())
    assert set(wrong["exact"].values()) == {0}, wrong


def test_an_error_within_the_tolerance_of_a_quantized_model_is_found(scenario):
    check = scenario("small_saturation")

    assert 0 < check["onnxruntime_difference"] < 0.1 * check["largest"]
    assert (check["matches_onnxruntime"], check["by_exact_reference"]) == (False, True)
    assert "ConvInteger 'product'" in check["onnxruntime_note"]
