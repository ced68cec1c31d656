"""Prints what TVM itself makes of targets, for test_targets_in_tvm.py. It runs in a toolchain."""

import json
import sys

import tvm
from tvm import autotvm, relay, te

from tunehub_engines.autotvm import functions, planning


def described(target):

    return {"kind": target.kind.name, "text": str(target)}


def implementation(operator, target):
    """The name of what Relay takes for the operator, with no records."""
    call = relay.transform.InferType()(functions.bare(operator))["main"].body
    inputs = [te.placeholder(a.checked_type.shape, a.checked_type.dtype) for a in call.args]
    offered = relay.backend.te_compiler.get_valid_implementations(
        call.op, call.attrs, inputs, call.checked_type, tvm.target.Target(target)
    )
    return max(offered, key=lambda each: each.plevel).name


def rewritten(data, weight, target, **options):
    """The keys of a convolution, before and after its layout is rewritten."""
    call = relay.nn.conv2d(relay.var("x", shape=data), relay.var("w", shape=weight), **options)
    named = []

    class Noting(autotvm.FallbackContext):
        def update(self, target, workload, config):
            named.append(workload)

    context = Noting()
    with context, tvm.target.Target(target), tvm.transform.PassContext(opt_level=3):
        relay.transform.AlterOpLayout()(relay.transform.InferType()(tvm.IRModule.from_expr(call)))
    return [next(iter(context.memory))[1], *named]


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    answer = {
        "tags": {str(name): described(tag) for name, tag in tvm.target.list_tags().items()},
        "spellings": [described(tvm.target.Target(text)) for text in asked["spellings"]],
        "implementations": [implementation(*case) for case in asked["operators"]],
        "rewritten": [rewritten(**case) for case in asked["convolutions"]],
        "plan": planning.plan(*asked["plan"]),
    }
    print(json.dumps(answer))
