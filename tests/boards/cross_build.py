"""A user's build for a board, in plain TVM: cross_build.py TARGET LINKER PORT [LOG].

It prints TVM's warnings. With a log it runs the build behind that RPC server, and fails unless the
outputs are those of a build for this machine.
"""

import contextlib
import logging
import subprocess
import sys
import tempfile

import numpy as np
import tvm
import tvm.rpc
from tvm import autotvm, relay
from tvm.contrib import graph_executor

RANDOM = np.random.default_rng(0)
SHAPE = (1, 8, 16, 16)
INPUTS = {
    "floats": RANDOM.standard_normal(SHAPE).astype("float32"),
    "bytes": RANDOM.integers(-100, 100, SHAPE, "int8"),
}


def model():
    """The layers of raspberry-pi.txt, and an int8 convolution."""
    floats, bytes_ = (
        relay.var(name, shape=SHAPE, dtype=str(v.dtype)) for name, v in INPUTS.items()
    )
    window = {"channels": 16, "kernel_size": (3, 3), "padding": 1}
    kernel, matrix = (RANDOM.normal(0, 0.1, s).astype("f4") for s in [(16, 8, 3, 3), (10, 4096)])
    features = relay.nn.relu(relay.nn.conv2d(floats, relay.const(kernel), **window))
    scores = relay.nn.dense(relay.nn.batch_flatten(features), relay.const(matrix))
    weights = relay.const(RANDOM.integers(-100, 100, (16, 8, 3, 3), "int8"))
    sums = relay.nn.conv2d(bytes_, weights, out_dtype="int32", **window)
    return tvm.IRModule.from_expr(relay.Tuple([scores, sums]))


def outputs(library, device):
    executor = graph_executor.GraphModule(library["default"](device))
    executor.run(**INPUTS)
    return [executor.get_output(number).numpy() for number in range(2)]


def main(target, linker, port, log=None):
    logging.basicConfig(stream=sys.stdout)
    logging.getLogger("autotvm").setLevel(logging.DEBUG)
    module, history = model(), autotvm.apply_history_best(log) if log else contextlib.nullcontext()
    with history, tvm.transform.PassContext(opt_level=3):
        built = relay.build(module, target)
    if not log:
        return
    logging.disable()

    def link(output, objects, options=None):
        subprocess.run([linker, "ld.lld", "-shared", "-o", output, *objects], check=True)

    board = tvm.rpc.connect("127.0.0.1", int(port))
    with tempfile.TemporaryDirectory() as folder:
        built.get_lib().export_library(f"{folder}/model.so", fcompile=link)
        board.upload(f"{folder}/model.so")
    executor = graph_executor.create(
        built.get_graph_json(), board.load_module("model.so"), board.cpu()
    )
    executor.run(**INPUTS, **built.get_params())
    scores, sums = outputs(relay.build(module, "llvm"), tvm.cpu())
    np.testing.assert_allclose(executor.get_output(0).numpy(), scores, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(executor.get_output(1).numpy(), sums)


if __name__ == "__main__":
    main(*sys.argv[1:])
