"""What the GPU tests do inside a toolchain: `python gpu_scenarios.py SCENARIO JSON` prints JSON."""

import ctypes
import functools
import gc
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import tvm
from tvm import te, tir

from tunehub_engines.autotvm import gpu
from tunehub_engines.drivers import opencl_function
from tunehub_engines.runners import gpus
from tunehub_engines.runners.local import LocalRunner
from tunehub_engines.runners.offsets import view_at
from tunehub_engines.runners.timing import Timer


def conv2d_arguments(dtype):
    data, weight = ("TENSOR", (1, 16, 8, 8), dtype), ("TENSOR", (16, 16, 3, 3), dtype)
    return data, weight, (1, 1), (1, 1, 1, 1), (1, 1), dtype


def dense_arguments(dtype, result):
    return ("TENSOR", (32, 64), dtype), ("TENSOR", (64, 64), dtype), None, result


# Each template with the knobs that matter; the rest are those of its first config.
DIRECT = {"tile_f": [-1, 1, 4, 2], "tile_y": [-1, 1, 2, 1], "tile_x": [-1, 1, 8, 1]}
WINOGRAD = {"tile_y": [-1, 1, 4, 2], "tile_x": [-1, 1, 4, 1], "tile_rc": [-1, 4]}
LARGE = {"tile_x": [-1, 2, 16, 2], "tile_y": [-1, 2, 16, 2], "tile_k": [-1, 8, 1]}
CANDIDATES = {
    "direct": ("conv2d_nchw.cuda", conv2d_arguments("float32"), DIRECT),
    "direct_float16": ("conv2d_nchw.cuda", conv2d_arguments("float16"), DIRECT),
    "winograd": ("conv2d_nchw_winograd.cuda", conv2d_arguments("float32"), WINOGRAD),
    "dense": ("dense_small_batch.gpu", dense_arguments("float32", "float32"), {"tile_k": [-1, 16]}),
    "dense_large": ("dense_large_batch.gpu", dense_arguments("float32", "float32"), LARGE),
    "tensorcore": ("dense_tensorcore.cuda", dense_arguments("float16", "float16"), {}),
    "int8": ("dense_int8.cuda", dense_arguments("int8", "int32"), {}),
}


def build_candidate(name, target):
    from tvm import autotvm, topi  # noqa: F401  Slow to import; topi registers the templates.

    template, arguments, splits = CANDIDATES[name]
    task = autotvm.task.create(template, arguments, target)
    record = task.config_space.get(0).to_json_dict()
    record["entity"] = [(knob, kind, splits.get(knob, v)) for knob, kind, v in record["entity"]]
    with task.target:
        schedule, tensors = task.instantiate(autotvm.task.ConfigEntity.from_json_dict(record))
    return tvm.build(schedule, tensors, task.target, name=name), tensors


def build_elementwise(target, function, dtype="float32", name="elementwise"):
    source = te.placeholder((64,), dtype)
    result = te.compute((64,), lambda i: function(source[i]))
    schedule = te.create_schedule(result.op)
    if target != "llvm":
        schedule[result].bind(result.op.axis[0], te.thread_axis("threadIdx.x"))
    return tvm.build(schedule, [source, result], target, name=name)


def maths(x):
    return tir.exp(x) + tir.tanh(x) + tir.log(x) + tir.sqrt(x) + tir.erf(x) + tir.power(x, x)


def build_model(target):
    from tvm import relay

    data = relay.var("data", shape=(1, 4, 8, 8))
    weight = relay.const(np.full((4, 4, 1, 1), 0.25, "float32"))
    model = relay.nn.softmax(relay.nn.batch_flatten(relay.nn.conv2d(data, weight)))
    with tvm.transform.PassContext(opt_level=3):
        return relay.build(tvm.IRModule.from_expr(model), target)


def reload(module, path):
    module.export_library(str(path))
    return tvm.runtime.load_module(str(path))


def binaries(cache, kind, target, candidates, folder):
    """Save each module's device code as it is after `export_library` and `load_module`."""
    gpu.enable(kind, Path(cache))
    modules = {name: build_candidate(name, target)[0] for name in candidates}
    for dtype in ("float32", "float16"):
        modules[f"maths_{dtype}"] = build_elementwise(target, maths, dtype, f"maths_{dtype}")
    modules["model"] = build_model(target)
    paths = {}
    for name, module in modules.items():
        loaded = reload(module, Path(folder, f"{name}.so"))
        (kernels,) = loaded._collect_from_import_tree(lambda m: m.type_key in ("cuda", "hip"))
        paths[name] = f"{folder}/{name}.{'cubin' if kind == 'cuda' else 'hsaco'}"
        kernels.save(paths[name])
    return paths


def build_error(cache, kind, target):
    gpu.enable(kind, Path(cache))
    try:
        build_elementwise(target, lambda x: x + 1)
    except Exception as error:
        return str(error)
    return None


def opencl_errors(cache, folder):
    """The largest difference from NumPy of each kernel."""
    gpu.enable("opencl", Path(cache))
    device, random, errors = tvm.opencl(), np.random.default_rng(0), {}
    target = gpus.describe("opencl", 0)["target"]
    for name in ("direct", "dense"):
        module, tensors = build_candidate(name, target)
        if name == "direct":  # The other runs as `tvm.build` returned it.
            module = reload(module, Path(folder, "direct.so"))
        values = [random.uniform(-1, 1, [int(n) for n in t.shape]).astype(t.dtype) for t in tensors]
        arrays = [tvm.nd.array(value, device) for value in values]
        module[name](*arrays)
        is_input = [isinstance(tensor.op, te.PlaceholderOp) for tensor in tensors]
        inputs = {
            value.shape: value for value, wanted in zip(values, is_input, strict=True) if wanted
        }
        # A task lists its tensors in an order of its own.
        data, weight = (inputs[shape] for _, shape, _ in CANDIDATES[name][1][:2])
        if name == "direct":
            padded = np.pad(data, ((0, 0), (0, 0), (1, 1), (1, 1)))
            windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
            expected = np.einsum("nchwyx,fcyx->nfhw", windows, weight)
        else:
            expected = data @ weight.T
        errors[name] = float(abs(arrays[is_input.index(False)].numpy() - expected).max())

    from tvm.contrib.graph_executor import GraphModule

    model = GraphModule(reload(build_model(target), Path(folder, "model.so"))["default"](device))
    data = random.uniform(-1, 1, (1, 4, 8, 8)).astype("float32")
    model.run(data=data)
    powers = np.exp(np.tile(data.mean(axis=1).ravel(), 4))
    errors["model"] = float(abs(model.get_output(0).numpy() - powers / powers.sum()).max())
    return errors


def write_at(cache, shift):
    """Run a kernel that writes `shift` elements further on than it should."""
    gpu.enable("opencl", Path(cache))

    def body(_, outputs):
        builder, thread = tir.ir_builder.create(), te.thread_axis("threadIdx.x")
        builder.scope_attr(thread, "thread_extent", 64)
        builder.buffer_ptr(outputs[0])[thread + shift] = 1.0
        return builder.get()

    result = te.extern((64,), [], body, dtype="float32")
    array = tvm.nd.array(np.zeros(64, "float32"), tvm.opencl())
    tvm.build(te.create_schedule(result.op), [result], "opencl")(array)
    return float(array.numpy().sum())


def views(cache, kind):
    if kind != "cpu":
        gpu.enable(kind, Path(cache))
    device = tvm.device(kind)
    add_one = build_elementwise(
        "llvm" if kind == "cpu" else gpus.describe(kind, 0)["target"], lambda x: x + 1
    )
    whole = tvm.nd.array(np.arange(3072, dtype="float32").view("uint8"), device)
    source, result = (view_at(whole, offset, (64,), "float32") for offset in (4096, 8192))
    add_one(source, result)
    answer = {"whole": whole.numpy().view("float32").tolist(), "refusals": []}
    for offset, length in ((64, 1), (-4096, 1), (8192, 1025)):
        try:
            view_at(whole, offset, (length,), "float32")
        except ValueError as error:
            answer["refusals"].append(str(error))

    if kind == "opencl":
        # A sub-buffer counts as a reference to its parent, so one that leaked would show here.
        before = opencl_references(whole)
        view_at(whole, 0, (64,), "float32")
        answer["leaked"] = opencl_references(whole) - before

    del whole, source
    gc.collect()
    # These would take over the memory if it had been freed.
    others = [tvm.nd.array(np.zeros(3072, "float32"), device) for _ in range(8)]
    answer["orphan"] = result.numpy().tolist()
    del others
    return answer


def opencl_references(array):
    memory, count = ctypes.c_void_p.from_address(array.handle.contents.data), ctypes.c_uint32()
    query = opencl_function("clGetMemObjectInfo")
    assert query(memory, 0x1105, ctypes.c_size_t(4), ctypes.byref(count), None) == 0
    return count.value


def describe(cache, kind, index=0):
    gpu.enable(kind, cache and Path(cache))
    return gpus.describe(kind, index)


def clocks(cache, folder):
    """Times of one kernel: as TVM's evaluator gives it after a pause, and as TuneHub's do."""
    from tunehub_engines.autotvm import candidates, planning

    gpu.enable("cuda", Path(cache))
    target, path = "cuda -arch=sm_86", f"{folder}/direct.so"
    key = json.loads(json.dumps(["conv2d_nchw.cuda", *conv2d_arguments("float32")]))
    (template,) = planning.plan({"op": "template", "key": key}, target)["templates"]
    program = candidates.build({"op": "conv2d"}, key, template["fallback"], target, {}, path)
    signature = [(tensor["shape"], tensor["dtype"]) for tensor in program["tensors"]]
    runner = LocalRunner("cuda", 0)
    arrays = [runner.upload(np.ones(*tensor)) for tensor in signature]
    evaluate = functools.partial(runner.load(path).time_evaluator, "candidate", runner.device, 1, 1)
    timer = Timer(runner, "cuda", on_host=False)
    ways = {
        "cold": lambda: evaluate(1)(*arrays).mean,
        "measure": lambda: timer.measure(program, best=evaluate(1)(*arrays).mean / 50),
        "race": lambda: timer.race([program], rough=[0])[0],
    }
    return {name: time.sleep(0.5) or way() for name, way in ways.items()}


def footprint(cache, kind, target):
    """What `enable` and one build leave in the process that would not survive a fork."""
    threads = len(list(Path("/proc/self/task").iterdir()))
    gpu.enable(kind, Path(cache))
    new_threads = len(list(Path("/proc/self/task").iterdir())) - threads
    if target:
        build_elementwise(target, maths)
    files = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    maps = Path("/proc/self/maps").read_text()
    return {
        "new_threads": new_threads,
        "drivers": [name for name in ("libcuda.so", "libpocl") if name in maps],
        "files": [name for name in files if name.startswith(("/dev/nvidia", "/dev/kfd"))],
    }


if __name__ == "__main__":
    try:
        reply = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    except gpu.MissingTools as missing:
        reply = {"missing": str(missing)}
    print(json.dumps(reply))
