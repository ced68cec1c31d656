"""A small network with a residual addition, pooling and a concatenation. It runs in a toolchain.

network.py write FILE             saves it as ONNX
network.py count TARGET LOG...    prints the changes of layout that Relay makes with each log
network.py vary TARGET COUNT      prints its graph, and Relay's changes with random blocks
"""

import json
import logging
import math
import sys
from pathlib import Path

import numpy as np
import tvm
from tvm import autotvm, relay

from tunehub_engines.autotvm import layout_graph

sys.path.append(str(Path(__file__).resolve().parents[2] / "benchmarks/networks/in_tvm"))
import zoo


def network():
    net = zoo.Network(1, 16, 40, 40)
    x = net.conv(zoo.Value("data", 16), 24, 1)
    y = net.conv(net.unit(net.unit(x, 96, 1), 96, 3, groups=96), 24, 1)
    x = net.pool(net.node("Add", x, y.name))
    x = net.node("Concat", net.unit(x, 64, 1), net.unit(x, 16, 3).name, width=80, axis=1)
    return net.model(net.unit(x, 32, 1))


def after(module, target, *passes):
    """Relay's own passes, without the folding of constants that takes most of a build."""
    steps = [getattr(relay.transform, name)() for name in ("CanonicalizeOps", *passes, "InferType")]
    with tvm.target.Target(target), tvm.transform.PassContext(opt_level=3):
        return tvm.transform.Sequential(steps)(module)


def changes(module, target, records):
    """The elements of each tensor that is converted, other than weights."""
    found = []

    def note(node):
        name = getattr(getattr(node, "op", None), "name", "")
        if name == "layout_transform" and relay.analysis.free_vars(node):
            found.append(math.prod(node.checked_type.concrete_shape))

    with autotvm.apply_history_best(records):
        altered = after(module, target, "AlterOpLayout", "EliminateCommonSubexpr")
    relay.analysis.post_order_visit(altered["main"], note)
    return sorted(found)


def record(target, layer, blocks):
    template = "depthwise_conv2d_NCHWc.x86" if layer["weight"][1] == 1 else "conv2d_NCHWc.x86"
    arguments = [["TENSOR", layer[name], "float32"] for name in ("input", "weight")]
    arguments += [layer["stride"], layer["padding"], layer["dilation"], "NCHW", "NCHW", "float32"]
    entity = [["tile_ic", "sp", [-1, blocks[0]]], ["tile_oc", "sp", [-1, blocks[1]]]]
    config = {"index": -1, "code_hash": None, "entity": entity}
    line = {"input": [target, template, arguments, {}], "config": config, "result": [[1], 0, 0, 0]}
    return autotvm.record.decode(json.dumps(line | {"version": 0.2}))


def vary(module, target, count):
    found, random, builds = layout_graph.read(after(module, target)), np.random.default_rng(0), []
    for _ in range(int(count)):
        choice = random.choice([4, 8], (len(found["layers"]), 2)).tolist()
        records = [record(target, *each) for each in zip(found["layers"], choice, strict=True)]
        builds.append({"choice": choice, "changes": changes(module, target, records)})
    return {"graph": found["graph"], "builds": builds}


def main(action, *arguments):
    if action == "write":
        return Path(arguments[0]).write_bytes(network().SerializeToString())
    logging.getLogger("autotvm").setLevel(logging.ERROR)
    module, _ = relay.frontend.from_onnx(network())
    if action == "vary":
        return vary(module, *arguments)
    return [len(changes(module, arguments[0], log)) for log in arguments[1:]]


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
