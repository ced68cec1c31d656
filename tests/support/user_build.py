"""A TVM user's build script. It runs in a toolchain, and knows nothing of the service.

    user_build.py MODEL TARGET OUTPUT.npy [LOG]

It prints TVM's warnings, and saves the model's output for a fixed input.
"""

import contextlib
import logging
import os
import sys
from pathlib import Path

import numpy as np
import tvm
from tvm import autotvm, relay
from tvm.contrib import graph_executor

from tunehub_engines.autotvm import gpu

RANDOM = np.random.default_rng(0)


def weight(*shape):
    return relay.const((RANDOM.standard_normal(shape) / np.prod(shape[1:]) ** 0.5).astype("f4"))


def conv(x, shape, **options):
    y = relay.nn.conv2d(x, weight(*shape), channels=shape[0], kernel_size=shape[2:], **options)
    return relay.nn.relu(relay.nn.bias_add(y, weight(shape[0])))


def small(x):
    y = conv(x, (32, 16, 3, 3), padding=1)
    y = conv(y, (32, 1, 3, 3), strides=2, padding=1, groups=32)
    return relay.nn.dense(relay.nn.batch_flatten(y), weight(24, 32 * 7 * 7))


def conv_and_dense(x):
    y = relay.nn.max_pool2d(conv(x, (8, 16, 3, 3), padding=1), (2, 2), strides=(2, 2))
    return relay.nn.softmax(relay.nn.dense(relay.nn.batch_flatten(y), weight(16, 8 * 7 * 7)))


def others(x):
    y = relay.nn.conv3d(
        relay.expand_dims(x, 2), weight(4, 16, 1, 3, 3), channels=4, kernel_size=(1, 3, 3)
    )
    y = relay.nn.conv2d_transpose(
        relay.squeeze(y, [2]), weight(4, 8, 3, 3), channels=8, kernel_size=(3, 3)
    )
    return relay.nn.batch_matmul(relay.reshape(y, (8, 14, 14)), weight(8, 16, 14))


def main(model, target, output, log=None):
    logging.basicConfig(stream=sys.stdout)
    logging.getLogger("autotvm").setLevel(logging.DEBUG)
    if (kind := target.split()[0]) != "llvm":
        gpu.enable(kind, Path(os.environ["ADDONS"]))  # stands in for a TVM built for the GPU
    shape = (1, 16, 14, 14)
    module = tvm.IRModule.from_expr(globals()[model](relay.var("data", shape=shape)))
    history = autotvm.apply_history_best(log) if log else contextlib.nullcontext()
    with history, tvm.transform.PassContext(opt_level=3):
        library = relay.build(module, target)
    executor = graph_executor.GraphModule(library["default"](tvm.device(kind)))
    executor.run(data=RANDOM.standard_normal(shape).astype("f4"))
    np.save(output, executor.get_output(0).numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
