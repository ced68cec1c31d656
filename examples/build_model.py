"""Builds a small network with TVM 0.19, and prints the workloads that have no record.

python examples/build_model.py [LOG] > build-output.txt
"""

from __future__ import annotations

import contextlib
import logging
import sys

import numpy as np
import tvm
from tvm import autotvm, relay

TARGET = "llvm -mcpu=core-avx2"


def weight(*shape: int) -> relay.Expr:
    return relay.const(np.random.default_rng(0).standard_normal(shape, "float32"))


def conv(x: relay.Expr, shape: tuple[int, ...], **options: int) -> relay.Expr:
    y = relay.nn.conv2d(x, weight(*shape), channels=shape[0], kernel_size=shape[2:], **options)
    return relay.nn.relu(y)


def network() -> tvm.IRModule:
    x = conv(relay.var("data", shape=(1, 32, 28, 28)), (64, 32, 3, 3), padding=1)
    x = conv(x, (64, 1, 3, 3), strides=2, padding=1, groups=64)
    x = relay.nn.dense(relay.nn.batch_flatten(x), weight(100, 64 * 14 * 14))
    return tvm.IRModule.from_expr(x)


if __name__ == "__main__":
    # These two lines make TVM name the workloads.
    logging.basicConfig(stream=sys.stdout)
    logging.getLogger("autotvm").setLevel(logging.DEBUG)

    history = autotvm.apply_history_best(sys.argv[1]) if sys.argv[1:] else contextlib.nullcontext()
    with history, tvm.transform.PassContext(opt_level=3):
        relay.build(network(), target=TARGET)
