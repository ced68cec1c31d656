"""The hints know which configs exceed a GPU, as TVM finds when it builds them."""

import contextlib

import numpy as np
import pytest

from tests.support.marks import slow
from tunehub_core.operators.layers import parse_layer
from tunehub_core.trials import Template
from tunehub_engines.protocol import EngineCalls
from tunehub_worker.processes.children import Refused
from tunehub_worker.processes.watchdog import Watchdog
from tunehub_worker.search.hints import hints_for
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Space
from tunehub_worker.settings import WorkerSettings
from tunehub_worker.startup import open_engine
from tunehub_worker.toolchains import ANY_CUDA

LIMITS = {"max_threads_per_block": 256, "max_shared_memory_per_block": 8192}
EACH_WAY = 6


@pytest.fixture(scope="module")
def engine(toolchain):
    toolchain("opencl")
    opened = open_engine("autotvm", "opencl", ANY_CUDA, WorkerSettings(), Watchdog())
    with contextlib.closing(opened):
        yield opened


@pytest.mark.parametrize(
    ("layer", "name"),
    [
        ("conv2d:1x64x28x28,64x64x3x3,stride=2,padding=1", "conv2d_nchw.cuda"),
        ("batch_matmul:4x64x96,4x128x96", "batch_matmul.cuda"),
        *slow(
            ("conv2d:1x64x28x28,64x64x3x3,padding=1", "conv2d_nchw_winograd.cuda"),
            ("conv2d:1x64x28x28,64x1x3x3,groups=64,padding=1", "depthwise_conv2d_nchw.cuda"),
            ("conv2d:1x64x28x28,64x32x3x3,groups=2", "group_conv2d_nchw.cuda"),
            ("dense:64x256,128x256", "dense_large_batch.gpu"),
        ),
    ],
)
def test_the_arithmetic_agrees_with_tvm(engine, tmp_path, layer, name):
    operator = parse_layer(layer).model_dump()
    planned = engine.call(300, EngineCalls.plan, operator=operator, target="opencl")
    (template,) = (Template.model_validate(t) for t in planned["templates"] if t["key"][0] == name)
    space = Space(template)
    points = space.sample(np.random.default_rng(0), 2000)
    points[:, ["unroll" in knob.name for knob in template.knobs]] = 0  # which only takes time

    def viable(limits):
        hardware = Hardware(limits=limits)
        return hints_for(template.key, space.sizes(points), len(points), hardware).viable

    def builds(point):
        config, path = space.candidate(point).config, str(tmp_path / "k.so")
        arguments = {"key": template.key, "config": config, "limits": LIMITS, "path": path}
        try:
            builder.call(300, EngineCalls.build, operator=operator, target="opencl", **arguments)
        except Refused:
            return False
        return True

    quick, fits = viable(dict.fromkeys(LIMITS, 2**40)), viable(LIMITS)
    chosen = [*points[fits][:EACH_WAY], *points[quick & ~fits][:EACH_WAY]]
    builder = engine.fork()
    verdicts = [builds(point) for point in chosen]
    builder.kill()

    assert verdicts == [True] * EACH_WAY + [False] * EACH_WAY
