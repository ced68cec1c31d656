"""Each NumPy reference agrees with what both TVMs compute, alone and with a bias."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.processes import ENGINES_PATH
from tunehub_core.operators import REGISTRY
from tunehub_core.operators.layers import parse_layer
from tunehub_engines import reference

LAYERS = [
    "conv2d_transpose:2x4x5x6,4x6x4x3,stride=2x3,padding=1x0x2x1,output_padding=1x2",
    "conv2d_transpose:1x8x5x6,8x3x3x2,stride=2,padding=1,groups=2",
    "conv2d_transpose:1x4x7x7,4x4x2x2,stride=3,padding=2",
    "conv2d_transpose:1x8x5x6,8x4x3x3,dtype=int8",
    "conv1d:2x6x21,4x3x3,stride=2,padding=1x2,dilation=2,groups=2",
    "conv1d:2x21x6,3x6x4,stride=3,padding=2x0,layout=NWC",
    "conv1d:1x21x6,3x1x6,groups=6,layout=NWC",
    "conv3d:2x4x6x7x9,6x4x2x3x2,stride=1x2x3,padding=1x0x2x0x1x1,dilation=2x1x2",
    "conv3d:1x4x5x6x7,6x2x1x3x2,groups=2",
    "conv3d:1x5x6x7x4,2x3x2x4x6,stride=2x1x2,padding=1x0x1,layout=NDHWC",
    "conv2d:2x6x11x9,4x3x3x2,stride=2x1,padding=1x0x2x1,dilation=1x2,groups=2",
    "dense:4x64,8x64,dtype=int8,out_dtype=int8",
    "batch_matmul:2x3x8,2x5x8",
    "conv2d:1x4x5x5,4x4x3x3,dtype=int32",
    "dense:4x64,8x64,dtype=int16",
]
# Relay cannot build these for x86.
RELAX_ONLY = [
    "conv2d_transpose:1x4x5x6,4x4x3x2,stride=2x1,dilation=2x3,output_padding=1x0",
    "conv3d:1x5x6x7x4,2x3x2x2x6,groups=2,dilation=1x2x1,layout=NDHWC",
]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
def test_integers_are_checked_on_their_whole_range(dtype):
    inputs = reference.random_inputs(parse_layer(f"dense:8x16,8x16,dtype={dtype}").model_dump())

    for factor in inputs["data"], inputs["weight"]:
        assert (factor.min(), factor.max()) == (np.iinfo(dtype).min, np.iinfo(dtype).max)


@pytest.mark.parametrize(
    ("engine", "layers"), [("autotvm", LAYERS), ("metaschedule", LAYERS + RELAX_ONLY)]
)
def test_the_reference_agrees_with_an_untuned_build(toolchain, engine, layers):
    chain, operators = toolchain("cpu", engine), [parse_layer(layer) for layer in layers]
    assert {operator.op for operator in operators} == set(REGISTRY)

    done = subprocess.run(
        [chain.python, Path(__file__).with_name("reference_scenario.py"), engine],
        input=json.dumps([operator.model_dump() for operator in operators]),
        env=chain.environment() | {"PYTHONPATH": ENGINES_PATH},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    verdicts = dict(zip(layers, json.loads(done.stdout.splitlines()[-1]), strict=True))
    assert verdicts == {layer: [list(parse_layer(layer).output), None] for layer in layers}
