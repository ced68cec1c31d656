"""Builds a convolution and a linear layer with a log: `build_from_log.py TARGET < LOG`.

It runs in the toolchain, compares the outputs with NumPy's, and prints the build's report.
"""

import json
import sys

import numpy as np
import tvm
from numpy.lib.stride_tricks import sliding_window_view
from tvm import relax

from tunehub_apply.relax import optimize

RANDOM = np.random.default_rng(0)
SHAPES = [(1, 8, 11, 13), (19, 8, 3, 3), (19, 1, 1), (7, 96), (41, 96), (41,)]
image, filters, shift, rows, weight, bias = (RANDOM.standard_normal(s, "float32") for s in SHAPES)

builder, op, const = relax.BlockBuilder(), relax.op, relax.const
x = relax.Var("x", relax.TensorType(image.shape, "float32"))
y = relax.Var("y", relax.TensorType(rows.shape, "float32"))
with builder.function("main", [x, y]):
    with builder.dataflow():
        conv = op.nn.conv2d(x, const(filters), padding=1) + const(shift)
        out = builder.emit_output((conv, op.linear(y, const(weight), const(bias))))
    builder.emit_func_output(out)

target = tvm.target.Target(json.loads(sys.argv[1]))
module, report = optimize(builder.get(), target, map(json.loads, sys.stdin))
main = relax.VirtualMachine(tvm.compile(module, target), tvm.cpu())["main"]
conv, dense = main(tvm.runtime.tensor(image), tvm.runtime.tensor(rows))

windows = sliding_window_view(np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
expected = np.einsum("nchwij,ocij->nohw", windows, filters) + shift
np.testing.assert_allclose(conv.numpy(), expected, atol=1e-3)
np.testing.assert_allclose(dense.numpy(), rows @ weight.T + bias, atol=1e-3)
print(json.dumps(report.as_json()))
