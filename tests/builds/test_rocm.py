"""A user's ROCm build has the kernels that a worker verified, under `run` and within `apply`."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.gpu_stand_in import RX_7900_XTX
from tests.support.processes import ENGINES_PATH

# The add-on alone stands in for the user's own TVM with ROCm: it has none of the worker's fixes.
# The target is made first, and both softmax and this dense sum across threads.
SCRIPT = """
import contextlib, json, os, pathlib, sys, numpy as np, tvm
target = tvm.target.Target("rocm -mcpu=gfx1100")
from tvm import relay
from tvm.contrib import graph_executor
from tunehub_engines.autotvm.gpu import rocm
rocm.install(pathlib.Path(os.environ["ADDONS"]))

def build(context):
    x = np.arange(4 * 64, dtype="f4").reshape(4, 64) % 7
    data, weight = relay.var("x", shape=x.shape), relay.const(np.tile(x, (2, 1)))
    outputs = relay.Tuple([relay.nn.softmax(data), relay.nn.dense(data, weight)])
    with context:
        library = relay.build(tvm.IRModule.from_expr(outputs), target)
    executor = graph_executor.GraphModule(library["default"](tvm.rocm()))
    executor.run(x=x)
    print(json.dumps([executor.get_output(n).numpy().tolist() for n in range(2)]))

if sys.argv[1] == "apply":
    from tunehub_apply import apply
    build(apply(target))
    assert tvm.target.Target.canon_target(target).thread_warp_size == 64, "the block has ended"
else:
    build(contextlib.nullcontext())
"""


@pytest.mark.parametrize("way", ["run", "apply"])
def test_a_build_gets_the_true_warp_size_and_fences(cluster, toolchain, stand_in, tmp_path, way):
    chain, gpu = toolchain("rocm"), stand_in(RX_7900_XTX)
    cluster.start_server()
    variables = gpu.variables | {
        "PYTHONPATH": ENGINES_PATH,
        "ADDONS": str(chain.addons),
        "TUNEHUB_SERVER": cluster.url,
        "TUNEHUB_CACHE_DIR": str(tmp_path / "cache"),
    }
    command = [chain.python, "-c", SCRIPT, way]

    if way == "run":
        done = cluster.run("run", "--detach", "--", *command, **variables)
    else:
        done = subprocess.run(command, env=cluster.env | variables, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    softmax, dense = json.loads(done.stdout.splitlines()[-1])
    x = np.arange(4 * 64, dtype="f4").reshape(4, 64) % 7
    np.testing.assert_allclose(softmax, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    np.testing.assert_allclose(dense, x @ np.tile(x, (2, 1)).T)
    # The stand-in keeps the IR that TVM emitted, and cannot show a race.
    ir = "".join(path.read_text() for path in Path(variables["STAND_IN_FOLDER"]).glob("*.ll"))
    barrier = r".*call void @llvm\.amdgcn\.s\.barrier.*\n"
    fenced = re.findall(rf"fence .* release\n{barrier} *fence .* acquire", ir)
    assert len(fenced) == len(re.findall(barrier, ir)) > 0
