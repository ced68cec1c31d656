"""Stands in for a toolchain's Python: plants defects in TVM, then runs the engine as it is.

`plan.json` in the folder that PLANTS names says what happens to each config, in the order in which
they are first built. The first is the fallback, and the untuned build counts as that one.
The known-good kernel with which a worker proves itself is spared.
"""

import json
import os
import runpy
import signal
import sys
import time
from pathlib import Path

import tvm
import tvm.rpc
from tvm import te, tir
from tvm.autotvm.task.space import ConfigEntity

from tunehub_engines.autotvm import candidates, gpu

FOLDER = Path(os.environ["PLANTS"])
WORKER = os.getppid()
SUSPEND_ONCE = (
    f"cd {FOLDER}; [ -e held ] || "
    f"{{ touch held; kill -STOP {WORKER}; sleep 1; kill -CONT {WORKER}; }}"
)
# TVM rounds its internal buffers up to pages, so a smaller one would have slack.
PAGE_OF_FLOATS = 1024

number = 0
spared = False


def plants(stage):
    """What is planted in the present config. `stage:name` holds for that stage only."""
    if spared:
        return []
    plan = json.loads((FOLDER / "plan.json").read_text())
    words = plan["each"][number] if number < len(plan["each"]) else plan["rest"]
    return [word.removeprefix(f"{stage}:") for word in words.split()]


def hold():
    """Once, say who we are and wait for the test."""
    if not (FOLDER / "held").exists():
        (FOLDER / "held").write_text(str(os.getpid()))
        while not (FOLDER / "released").exists():
            time.sleep(0.02)


def read_config(entry, read=ConfigEntity.from_json_dict):
    global number
    if spared:
        return read(entry)
    seen, line = FOLDER / "seen", json.dumps(entry["entity"])
    if line not in seen.read_text().splitlines():
        with seen.open("a") as file:
            file.write(line + "\n")
    number = seen.read_text().splitlines().index(line)
    return read(entry)


def build_candidate(operator, *arguments, build=candidates.build):
    global spared
    spared = operator.get("input") == [1, 4, 4, 4]
    return build(operator, *arguments)


def disturb_build(wanted):
    if "hold_build" in wanted:
        hold()
    if "crash_build" in wanted:
        os.abort()
    if "hang_build" in wanted:
        time.sleep(3600)
    if "fail_build" in wanted:
        raise RuntimeError("the planted compiler error")
    if "kill_worker" in wanted:
        os.kill(WORKER, signal.SIGKILL)
        time.sleep(3600)


def overrun_of_an_internal_buffer():
    builder = tir.ir_builder.create()
    scratch = builder.allocate("float32", PAGE_OF_FLOATS, name="scratch", scope="global")
    block = te.thread_axis("blockIdx.x")
    builder.scope_attr(block, "thread_extent", PAGE_OF_FLOATS + 1)
    scratch[block.var] = 1.0
    return builder.get()


def rewritten(function, wanted):
    output = function.buffer_map[function.params[-1]]
    size = 1
    for extent in output.shape:
        size *= int(extent)
    flat = tir.decl_buffer((size + 1,), output.dtype, data=output.data)
    one = tir.const(1, output.dtype)

    def call(*arguments):
        return tir.Evaluate(tir.call_extern("int32", *arguments))

    extras = {
        "wrong": lambda: tir.BufferStore(flat, flat[0] + one, [0]),
        "stray": lambda: tir.BufferStore(flat, one, [size]),
        "overrun": overrun_of_an_internal_buffer,
        "crash_run": lambda: call("abort"),
        "hang_run": lambda: call("sleep", 3600),
        "suspend_run": lambda: call("system", SUSPEND_ONCE),
        "long": lambda: call("system", f"echo >> {FOLDER}/long_runs; sleep 0.3"),
        "slow": lambda: call("usleep", 3000),
    }
    body = [call("getpid") if "skip" in wanted else function.body]
    body += [extras[name]() for name in wanted if name in extras]
    return function.with_body(tir.stmt_seq(*body))


def start_context(self, *arguments, start=tvm.transform.PassContext.__init__, **options):
    # A candidate's build adds passes, a verification sets the level, and planning is spared.
    config = options.get("config") or {}
    stage = "trial" if "tir.add_lower_pass" in config else "fused"
    if stage == "trial" or {k for k, v in options.items() if v} - {"config"} == {"opt_level"}:
        wanted = plants(stage)
        disturb_build(wanted)
        plant = tir.transform.prim_func_pass(lambda f, *_: rewritten(f, wanted), opt_level=0)
        passes = [*config.get("tir.add_lower_pass", []), (3, plant)]
        options["config"] = {**config, "tir.add_lower_pass": passes}
    start(self, *arguments, **options)


def load_module(self, path, load=tvm.rpc.RPCSession.load_module):
    if "hold_run" in plants("trial"):
        hold()
    return load(self, path)


candidates.build = build_candidate
ConfigEntity.from_json_dict = staticmethod(read_config)
tvm.transform.PassContext.__init__ = start_context
tvm.rpc.RPCSession.load_module = load_module

del sys.argv[0]
if (kind := json.loads(sys.argv[1])["kind"]) != "cpu":
    gpu.enable(kind, Path(os.environ["ADDONS"]))
runpy.run_path(sys.argv[0], run_name="__main__")
