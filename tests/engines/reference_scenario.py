"""Runs in a toolchain: builds each operator with no tuning, and compares it with the reference."""

import json
import sys

import numpy as np
import tvm

from tunehub_engines import reference


def through_relay(operator, inputs):
    from tvm import relay
    from tvm.contrib import graph_executor

    from tunehub_engines.autotvm import functions

    module = (functions.fused if "bias" in inputs else functions.bare)(operator)
    executor = graph_executor.GraphModule(relay.build(module, "llvm")["default"](tvm.cpu()))
    executor.run(**inputs)
    return executor.get_output(0).numpy()


def through_relax(operator, inputs):
    from tunehub_engines.metaschedule import functions

    form = functions.fused if "bias" in inputs else functions.bare
    module = form(operator, tvm.target.Target("llvm"))
    values = {**inputs, "weight": functions.relax_weight(operator, inputs["weight"])}.values()
    *given, (shape, dtype) = functions.signature(module)
    arrays = [np.ascontiguousarray(v).reshape(s) for v, (s, _) in zip(values, given, strict=True)]
    tensors = [tvm.runtime.tensor(array) for array in [*arrays, np.zeros(shape, dtype)]]
    tvm.tirx.build(module, target="llvm")["main"](*tensors)
    return tensors[-1].numpy()


def main(engine):
    run, verdicts = through_relay if engine == "autotvm" else through_relax, []
    for number, operator in enumerate(json.load(sys.stdin)):
        inputs = reference.random_inputs(operator)
        if number % 2:
            del inputs["bias"]
        expected = reference.expected_output(operator, inputs)
        allowed = reference.tolerance([operator["dtype"]], reference.terms(operator))
        wrong = reference.mismatch(run(operator, inputs), expected, allowed)
        verdicts.append([expected.shape, wrong])
    print(json.dumps(verdicts))


if __name__ == "__main__":
    main(sys.argv[1])
