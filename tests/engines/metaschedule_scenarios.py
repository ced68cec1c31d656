"""Runs in the MetaSchedule toolchain: `metaschedule_scenarios.py NAME FOLDER`. Prints JSON."""

import json
import sys
from pathlib import Path

from tunehub_engines.metaschedule import calls
from tunehub_engines.protocol import Refusal, Setup

TYPES = {"dtype": "float32", "weight_dtype": "float32", "out_dtype": "float32"}
DENSE = {"op": "dense", "input": [32, 64], "weight": [64, 64], **TYPES}
CONV2D = {"op": "conv2d", "input": [1, 16, 16, 16], "weight": [32, 16, 3, 3], **TYPES}
CONV2D |= {"stride": [1, 1], "padding": [1] * 4, "dilation": [1, 1], "groups": 1, "layout": "NCHW"}
HALF = DENSE | dict.fromkeys(TYPES, "float16")


def plain_config(template):
    """Eight threads along each axis that has as many, and no other tiling."""

    def value(knob):
        wanted = [-1, 1, 8, 1, 1]
        return wanted if wanted in knob["values"] else knob["values"][0]

    return [[knob["name"], knob["kind"], value(knob)] for knob in template["knobs"]]


def scheduled(operator, key, config, target):
    from tunehub_engines.apache_tvm import targets
    from tunehub_engines.metaschedule import functions, records

    fused = functions.fused(operator, targets.parse(target))
    return records.through_database(operator, key, config, target, fused)[0]


def cuda_libraries(folder):
    """The paths of built candidates, and whether each record schedules the fused operator."""
    engine = calls.Calls(Setup("metaschedule", "cuda", 0, "managed"))
    from tunehub_engines.metaschedule import candidates, sketches

    target, paths = "cuda -arch=sm_90", []
    for operator in (CONV2D, DENSE, HALF):
        untuned, sketch = engine.plan(operator, target)["templates"][:2]
        for key, config in ((untuned["key"], []), (sketch["key"], plain_config(sketch))):
            paths.append(f"{folder}/{len(paths)}.so")
            engine.build(operator, key, config, target, {}, paths[-1])
        fused = scheduled(operator, key, config, target)
        paths.append(f"{folder}/{len(paths)}.so")
        candidates.export(fused, sketches.design_space(operator, target).target, paths[-1])
    return paths


def trials_and_records(_):
    """For each sketch, whether a trial times the very code that a database gives a model."""
    engine = calls.Calls(Setup("metaschedule", "cpu", 0, None))
    import tvm_ffi

    from tunehub_engines.metaschedule import sketches

    same = []
    for operator in (CONV2D, DENSE):
        template = engine.plan(operator, "llvm")["templates"][1]
        for sketch in template["knobs"][-1]["values"]:
            config = [*plain_config(template)[:-1], ["sketch", "ot", sketch]]
            timed = sketches.design_space(operator, "llvm").applied(template["key"][0], config)
            built = scheduled(operator, template["key"], config, "llvm")
            same.append(
                tvm_ffi.structural_equal(
                    timed["main"], built["main"].without_attr("tirx.is_scheduled")
                )
            )
    return same


def fallback_records(_):
    """The loops of the fallback's record on a CPU, and why a GPU's is refused."""
    calls.Calls(Setup("metaschedule", "cpu", 0, None))
    from tvm.s_tir import Schedule

    built = scheduled(CONV2D, ["untuned"], [], "llvm")
    schedule = Schedule(built)
    blocks = schedule.get_child_blocks(schedule.get_sblock("root"))
    nests = [[int(schedule.get(loop).extent) for loop in schedule.get_loops(b)] for b in blocks]
    found = {"cpu": [[extent for extent in nest if extent > 1] for nest in nests]}
    try:
        vector = DENSE | {"input": [1, 512], "weight": [1000, 512]}
        scheduled(vector, ["untuned"], [], "cuda -arch=sm_90")
    except Refusal as error:
        found["gpu"] = str(error)
    return found


def verdicts(folder):
    """What verification says of the real kernel, and of kernels with a planted defect."""
    setup = Setup("metaschedule", "cpu", 0, None)
    engine = calls.Calls(setup)
    import tvm
    from tvm import te

    from tunehub_engines import reference
    from tunehub_engines.metaschedule import functions
    from tunehub_engines.runners.session import Session

    def fills(count):
        def body(_, outputs):
            return tvm.tirx.call_extern("int32", "memset", outputs[0].data, 0, count)

        inputs = [te.placeholder(shape) for shape in ([32, 64], [64, 64], [64])]
        return te.create_prim_func([*inputs, te.extern([32, 64], inputs, body, dtype="float32")])

    real, size = functions.fused, 32 * 64 * 4

    def leaky(operator, target):
        reference.LEAK += 0.01
        try:
            return real(operator, target)
        finally:
            reference.LEAK -= 0.01

    plants = {
        "sound": real,
        "wrong": leaky,
        "stray": lambda *_: tvm.IRModule({"main": fills(size + 4)}),
    }
    found = {}
    for name, functions.fused in plants.items():
        try:
            built = engine.build_record(DENSE, None, None, "llvm", True, f"{folder}/{name}.so")
            found[name] = Session(setup).check(built["program"])["checks"]
        except Refusal as error:
            found[name] = str(error)
    return found


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))
