"""Holds each rewrite against ONNX Runtime, in a toolchain. Prints a JSON line for each case.

The rewritten model is read by TVM's own importer, in an unchanged TVM.
"""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import tvm
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from tvm import relay
from tvm.relay.frontend import onnx as frontend

from tunehub_engines.autotvm import onnx_rewriting

RANDOM = np.random.default_rng(0)
SHAPE = [2, 4, 5, 6]


def floats(*shape):
    return RANDOM.uniform(0.5, 1.5, shape).astype("float32")


def ints(*values):
    return np.array(values, "int64")


def whole(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def one(kind, *constants, opset=20, outputs=1, x=None, **attributes):
    """A node on input x, whose batch is open. Gives the model and a value for x."""
    x = floats(*SHAPE) if x is None else x
    names = ["" if value is None else f"c{n}" for n, value in enumerate(constants)]
    named = zip(names, constants, strict=True)
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in named if name]
    results = [f"y{n}" for n in range(outputs)]
    node = helper.make_node(kind, ["x", *names], results, **attributes)
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    source = helper.make_tensor_value_info("x", element, ["batch", *x.shape[1:]])
    outputs = [onnx.ValueInfoProto(name=name) for name in results]
    graph = helper.make_graph([node], kind, [source], outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), x


def constant_of_integers():
    model, x = one("Reshape", ints(0))
    del model.graph.initializer[:]
    model.graph.node.insert(0, helper.make_node("Constant", [], ["c0"], value_ints=[2, -1]))
    return model, x


def local_function():
    model, x = one("Pool", ints(1, 3), domain="own")
    body = [helper.make_node("ReduceMean", ["a", "b"], ["c"])]
    model.functions.append(
        helper.make_function("own", "Pool", ["a", "b"], ["c"], body, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("own", 1))
    return model, x


def integer_product(first, second, columns=()):
    zeros = whole(first), whole(second, *columns)
    return one("MatMulInteger", whole(second, 8, 16), *zeros, x=whole(first, 2, 3, 8))


REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
HEADS = floats(2, 4, 5, 6), floats(2, 4, 5, 6)
CASES = {
    **{f"Reduce{kind}": one(f"Reduce{kind}", ints(1, -1), keepdims=0) for kind in REDUCTIONS},
    "ReduceMean of an image": one("ReduceMean", ints(-1, -2)),
    "ReduceMax of no axes": one("ReduceMax", ints()),
    "ReduceSum in opset 13": one("ReduceSum", ints(0, 2), opset=13),
    "Pad with axes": one("Pad", ints(1, 2, 3, 0), np.float32(7), ints(-1, 1)),
    "Pad that wraps": one("Pad", ints(0, 0, 1, 2, 0, 0, 0, 3), mode="wrap"),
    "Resize by scales": one("Resize", None, np.float32([2, 3]), axes=[3, 2]),
    "Resize to sizes": one("Resize", None, None, ints(12), axes=[-1]),
    "Split": one("Split", outputs=3, num_outputs=3, axis=2),
    "Cast": one("Cast", to=TensorProto.DOUBLE, saturate=1),
    "CenterCropPad": one("CenterCropPad", ints(3, 8), axes=[2, 3]),
    "Constant": constant_of_integers(),
    "DFT": one("DFT", x=floats(2, 3, 4, 2)),
    "Gelu": one("Gelu", approximate="tanh"),
    "GridSample": one("GridSample", floats(2, 3, 3, 2) - 1, mode="linear"),
    "LpPool": one("LpPool", kernel_shape=[2, 2], dilations=[1, 1]),
    "GroupNormalization": one("GroupNormalization", floats(4), floats(4), opset=21, num_groups=2),
    "QuantizeLinear": one("QuantizeLinear", np.float32(0.01)),
    "DequantizeLinear": one("DequantizeLinear", floats(4), x=whole("int8", 2, 4)),
    "RMSNormalization": one("RMSNormalization", floats(5, 6), opset=23, axis=-2),
    "RotaryEmbedding": one("RotaryEmbedding", floats(2, 5, 3), floats(2, 5, 3), opset=23),
    "Attention": one("Attention", *HEADS, opset=23),
    "Attention that is causal": one("Attention", *HEADS, opset=23, is_causal=1),
    "a local function": local_function(),
    "uint8 by int8": integer_product("uint8", "int8"),
    "uint8 by int8 for each column": integer_product("uint8", "int8", [16]),
    "as it is, one axis": one("ReduceMean", ints(-1)),
    "as it is, an even Split": one("Split", outputs=2, num_outputs=2, axis=1),
    "as it is, Gelu": one("Gelu"),
}


def in_onnxruntime(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})


def in_tvm(model, x):
    module, _ = relay.frontend.from_onnx(model, {"x": x.shape})
    with tvm.transform.PassContext(opt_level=1, config={"tir.disable_cse_tir": True}):
        result = relay.create_executor("graph", module, target="llvm").evaluate()(x)
    return [part.numpy() for part in (result if isinstance(result, list) else [result])]


def verdict(run, model, x, expected):
    try:
        for found, wanted in zip(run(model, x), expected, strict=True):
            assert found.shape == wanted.shape
            np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=2e-5)
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[-300:]}"
    return "same"


for name in sys.argv[1:] or CASES:
    model, x = CASES[name]
    # ONNX Runtime's own product of uint8 by int8 saturates on a processor without VNNI.
    saturates = name.startswith("uint8 by int8")
    expected = (
        ReferenceEvaluator(model).run(None, {"x": x}) if saturates else in_onnxruntime(model, x)
    )
    known = {*frontend._get_convert_map(model.opset_import[0].version), "Constant"}
    changed = onnx_rewriting.rewrite(model, known, in_floats=lambda *_: False)
    verdicts = [verdict(run, model, x, expected) for run in (in_onnxruntime, in_tvm)]
    print(json.dumps([name, bool(changed), verdicts]))
