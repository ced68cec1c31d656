"""A small network with a residual addition, pooling and a concatenation. It runs in a toolchain.

network.py write FILE             saves it as ONNX
network.py count TARGET LOG...    prints the changes of layout that Relay makes with each log
"""

import json
import logging
import math
import sys
from pathlib import Path

import tvm
from tvm import autotvm, relay

sys.path.append(str(Path(__file__).resolve().parents[2] / "benchmarks/networks/in_tvm"))
import zoo


def network():
    net = zoo.Network(1, 16, 40, 40)
    x = net.conv(zoo.Value("data", 16), 24, 1)
    y = net.conv(net.unit(net.unit(x, 96, 1), 96, 3, groups=96), 24, 1)
    x = net.pool(net.node("Add", x, y.name))
    x = net.node("Concat", net.unit(x, 64, 1), net.unit(x, 16, 3).name, width=80, axis=1)
    return net.model(net.unit(x, 32, 1))


def altered(module, target):
    """Relay's own passes, without the folding of constants that takes most of a build."""
    names = ("CanonicalizeOps", "AlterOpLayout", "EliminateCommonSubexpr", "InferType")
    with tvm.target.Target(target), tvm.transform.PassContext(opt_level=3):
        return tvm.transform.Sequential([getattr(relay.transform, n)() for n in names])(module)


def changes(module, target, records):
    """The elements of each tensor that is converted, other than weights."""
    found = []

    def note(node):
        name = getattr(getattr(node, "op", None), "name", "")
        if name == "layout_transform" and relay.analysis.free_vars(node):
            found.append(math.prod(node.checked_type.concrete_shape))

    with autotvm.apply_history_best(records):
        relay.analysis.post_order_visit(altered(module, target)["main"], note)
    return sorted(found)


def main(action, *arguments):
    if action == "write":
        return Path(arguments[0]).write_bytes(network().SerializeToString())
    logging.getLogger("autotvm").setLevel(logging.ERROR)
    module, _ = relay.frontend.from_onnx(network())
    return [len(changes(module, arguments[0], log)) for log in arguments[1:]]


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
