"""Importing logs into a real server, and what TVM makes of the downloads."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.logged import conv_key, dense_key, dense_line, entries, line, tensor
from tests.support.processes import until
from tunehub_core import limits
from tunehub_core.logs.configs import KNOBS
from tunehub_core.logs.spaces import why_outside_space
from tunehub_core.logs.tiles import AXES, axis_lengths
from tunehub_core.targets import parse_target

PACK, NOPACK = "dense_pack.x86", "dense_nopack.x86"


def post(service, log, **query):
    headers = {"Content-Type": "text/plain"}
    response = service.http.post("/v1/logs", content=log, params=query, headers=headers)
    assert response.status_code == 200, response.text
    for device in response.json()["devices"]:
        path = f"/v1/logs/{device}/imports"
        until(lambda path=path: not service.http.get(path).json()["held"])
    return response.json()


@pytest.fixture
def cpu(service):
    return next(device for device in service.client.devices() if device.workers)


@pytest.fixture
def in_tvm(toolchain):
    def run(script, *arguments):
        chain = toolchain()
        command = [chain.python, "-c", f"import json, sys, tvm\n{script}", *arguments]
        done = subprocess.run(command, env=chain.environment(), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return run


def test_records_are_sorted_by_device_and_each_download_loads(service, in_tvm, tmp_path):
    old_arm = "llvm -target=aarch64-linux-gnu -mattr=neon -model=rk3399 -link-params=0"
    slower = [["tile_k", "sp", [-1, 4]]]
    old_key = dense_key("dense_small_batch.cuda")
    log = tmp_path / "mixed.log"
    log.write_text(
        line(target="cuda -model=tx2")
        + "\n"
        + line(target="rocm -model=gfx906", costs=[1e-6])
        + line(old_key, slower, "cuda -model=tx2", [0.2])
        + line(old_key, [["tile_k", "sp", [-1, 8]]], "cuda -model=tx2", [0.1])
        + line(conv_key(8), target="cuda -model=tx2", costs=[float("nan")])
        + dense_line(PACK, old_arm, 0.1)
        + line()[:100],
        encoding="utf-16",
    )

    done = service.run("log", "push", log, "--json")

    report = json.loads(done.stdout)
    assert (done.returncode, report["records"], report["new"], report["mended"]) == (0, 5, 5, 1)
    assert report["devices"] == {"cuda-tx2": 3, "rocm-gfx906": 1, "llvm-rk3399": 1}
    skipped = {group["reason"]: group["lines"] for group in report["skipped"]}
    assert skipped == {"blank": [2], "cost": [6], "cut_off": [8]}
    downloads = {name: service.client.device_log(name) for name in report["devices"]}
    assert all(entry["imported"] for text in downloads.values() for entry in entries(text))
    script = """
from tvm import autotvm
logs = [[autotvm.record.decode(line) for line in log.splitlines()] for log in sys.argv[1:]]
print(json.dumps([[[i.target.model, i.task.name, r.costs[0]] for i, r in log] for log in logs]))
"""
    assert in_tvm(script, *downloads.values()) == [
        [
            ["tx2", "conv2d_nchw.cuda", 0.001],
            ["tx2", "dense_small_batch.cuda", 0.1],
            ["tx2", "dense_small_batch.gpu", 0.1],
        ],
        [["gfx906", "conv2d_nchw.cuda", 1e-6]],
        [["rk3399", PACK, 0.1]],
    ]

    stored = service.query("SELECT * FROM imported")
    assert service.client.import_log(log).new == 0
    assert service.query("SELECT * FROM imported") == stored


def test_a_device_that_only_a_log_named_is_listed_but_takes_no_jobs(service):
    post(service, line(target="cuda -model=titanx"))

    assert {d.name: d.workers for d in service.client.devices()}["cuda-titanx"] == 0
    assert service.client.device_log("cuda-titanx", target="cuda -arch=sm_52")
    job = service.client.submit(["dense:2x8,8x8"], target="cuda")
    assert (job.state, job.workloads[0].device) == ("queued", None)
    service.client.cancel(job.id)


def test_a_log_with_no_model_needs_a_device_that_fits(service, cpu):
    log = (line(target="cuda -model=unknown") + line(target="cuda -model=v100")).encode()

    done = service.run("log", "push", "-", stdin=log)

    assert done.returncode == 1
    assert "Skipped line 1: The target 'cuda' does not say which device" in done.stdout
    assert post(service, log, device="lab-gpu")["devices"] == {"lab-gpu": 1, "cuda-v100": 1}
    for wrong in (cpu.name, "rocm-new"):
        (skipped,) = post(service, log, device=wrong)["skipped"]
        assert (skipped["reason"], skipped["lines"]) == ("device", [1])
    assert service.http.post("/v1/logs?device=No Name", content=log).status_code == 422


def test_format_0_1_gets_its_reason(service):
    old = b'# comment\n{"i": ["llvm", "topi_x86_conv2d"], "r": [[0.1], 0, 1, 1], "v": 0.1}\n'

    done = service.run("log", "push", "-", stdin=old)

    assert done.returncode == 2
    assert "format 0.1, from TVM 0.6" in done.stderr


def test_a_log_over_the_limit_goes_in_pieces_with_its_own_line_numbers(service, tmp_path):
    comments = limits.BODY_BYTES // 10_000 + 1
    good, log = line(target="cuda -model=big"), tmp_path / "big.log"
    log.write_text(good + "\n" + ("#" * 9_999 + "\n") * comments + "\n" + good)

    report = service.client.import_log(log)

    assert (report.records, report.new) == (2, 1)
    assert [(group.count, group.lines) for group in report.skipped] == [(2, [2, comments + 3])]


def test_an_import_seeds_the_search_and_then_gives_way_to_what_was_measured(service, cpu):
    shape = {"rows": 12, "units": 96, "features": 64}
    claims = "".join(dense_line(t, cpu.target, 1e-12, tile=3, **shape) for t in (PACK, NOPACK))
    vendor = line(dense_key("dense_cblas.x86", **shape), [], cpu.target, [1e-12])
    other = dense_line(NOPACK, cpu.target, 1e-12, rows=6)
    post(service, claims + vendor + other, device=cpu.name)
    assert len(entries(service.client.device_log(cpu.name))) == 3  # not the vendor's

    job = service.tune("dense:12x64,96x64", trials=4)

    trials = entries(service.client.job_log(job.id, all_trials=True))
    seed = entries(claims)[0]["config"]["entity"]
    assert seed in [trial["config"]["entity"][:3] for trial in trials]
    shared = entries(service.client.device_log(cpu.name))
    assert [e["input"][2][0] for e in shared if e.get("imported")] == [tensor(6, 32)]
    assert all(entry in shared for entry in entries(service.client.job_log(job.id)))


def test_a_record_whose_tiles_do_not_divide_its_shape_is_skipped(service):
    log = Path(__file__).parents[1] / "data/reports/record-that-breaks-the-build.log"

    done = service.run("log", "push", log)

    assert done.returncode == 2
    assert "do not divide its shape: tile_x is 16, on an axis of 24" in done.stderr
    assert service.http.get("/v1/logs/llvm-icelake-server").status_code == 404


def test_a_worker_builds_an_import_before_it_is_served_and_a_good_one_replaces_a_bad(service, cpu):
    window = [[1, 1], [0, 0, 0, 0], [1, 1], "NCHW", "NCHW", "float32"]
    key = ["conv2d_NCHWc.x86", tensor(1, 4, 14, 14), tensor(8, 4, 1, 1), *window]

    def claim(rows, seconds):
        splits = {"tile_ic": 4, "tile_oc": 8, "tile_ow": 7}
        knobs = [*([n, "sp", [-1, size]] for n, size in splits.items()), ["tile_oh", "ot", rows]]
        return line(key, knobs, cpu.target, [seconds])

    def served():
        return [e for e in entries(service.client.device_log(cpu.name)) if e["input"][2] == key[1:]]

    bad, good = claim(0, 1e-9), claim(2, 1e-3)  # only TVM knows that the first cannot work
    service.workers[0].send_signal(signal.SIGSTOP)
    answer = service.http.post("/v1/logs", params={"device": cpu.name}, content=bad)
    while_unbuilt = served()
    service.workers[0].send_signal(signal.SIGCONT)
    done = service.run("log", "push", "-", "--device", cpu.name, stdin=good.encode())

    assert (answer.json()["held"], while_unbuilt, done.returncode) == (1, [], 0)
    assert f"Not served: {key[0]} for conv2d:1x4x14x14" in done.stdout
    assert [entry["result"][0] for entry in served()] == [[1e-3]]
    assert post(service, bad, device=cpu.name)["skipped"][0]["reason"] == "refused"


@pytest.mark.slow
def test_a_mended_record_builds_and_computes_the_same(service, user_build, tmp_path):
    post(service, dense_line(PACK, "llvm", 0.1, rows=1, features=392), device="old-box")
    log = tmp_path / "old-box.log"
    log.write_text(service.client.device_log("old-box"))

    before, untuned = user_build("conv_and_dense", "llvm")
    after, tuned = user_build("conv_and_dense", "llvm", log)

    assert PACK in before
    assert PACK not in after
    np.testing.assert_allclose(tuned, untuned, atol=1e-4)


def test_the_knobs_that_are_asked_for_are_those_of_tvm(in_tvm):
    script = """
from tvm import autotvm, topi
def tensors(*shapes, dtype="float32"): return [("TENSOR", shape, dtype) for shape in shapes]
def arguments(name):
    image, window, f = (1, 16, 14, 12), [(1, 1), (1, 1, 1, 1), (1, 1)], "float32"
    if name.startswith("dense"): return [*tensors((8, 32), (16, 32)), None, f]
    if name.startswith("batch"): return [*tensors((2, 8, 32), (2, 16, 32)), None, f, 0, 1]
    if "conv1d" in name: return [*tensors((1, 8, 16), (8, 4, 3)), (1,), (0,), f, (0,)]
    if "transpose" in name: return [*tensors(image, (16, 16, 3, 3)), *window[:2], f, (0, 0), 1]
    if "nhwc" in name: return [*tensors((1, 14, 12, 16), (3, 3, 16, 32)), *window, f]
    if "group" in name: return [*tensors(image, (32, 8, 3, 3)), *window, 2, f]
    if "without" in name: return [*tensors(image, (4, 4, 16, 16)), *window, f]
    layouts = ["NCHW", "NCHW"] * ("NCHWc" in name)
    if "int8" in name:
        pair = tensors(image, dtype="uint8") + tensors((32, 16, 3, 3), dtype="int8")
        return [*pair, *window, *layouts, "int32"]
    weight = (16, 1, 3, 3) if "depthwise" in name else (32, 16, 3, 3)
    return [*tensors(image, weight), *window, *layouts, f]
targets = {"x86": "llvm -mcpu=cascadelake", "arm_cpu": "llvm -device=arm_cpu"}
found, lengths = {}, {}
for name in sys.argv[1:]:
    target = targets.get(name.split(".")[1], "cuda -arch=sm_80")
    space = autotvm.task.create(name, arguments(name), target).config_space
    found[name] = sorted(
        knob if kind == "ot" else f"{knob}/{len(value) if kind == 'sp' else kind}"
        for knob, kind, value in space.get(0).to_json_dict()["entity"]
    )
    splits = {knob: s.product for knob, s in space.space_map.items() if hasattr(s, "product")}
    lengths[name] = [[name, *arguments(name)], splits]
print(json.dumps([found, lengths]))
"""
    found, lengths = in_tvm(script, *KNOBS)

    assert found == {name: sorted(knobs.split()) for name, knobs in KNOBS.items()}
    for name, knobs in AXES.items():
        key, in_its_space = lengths[name]
        assert axis_lengths(key) == {knob: in_its_space[knob] for knob in knobs}, name


def spaces_to_compare():
    """Keys with odd and even sizes, each with a target."""
    gpu, x86, arm, f = "cuda -arch=sm_80", "llvm", "llvm -device=arm_cpu", "float32"
    for image, filters, step in [((2, 6, 16, 12), 10, 1), ((1, 4, 9, 70), 6, 2)]:
        channels, window = image[1], [[step, step], [1, 1, 1, 1], [1, 1]]
        plain, one = ([tensor(*image), tensor(filters, channels, n, n)] for n in (3, 1))
        depthwise = [tensor(*image), tensor(channels, 1, 3, 3), *window]
        grouped = [tensor(*image), tensor(filters, channels // 2, 3, 1), *window, 2, f]
        transposed = [tensor(*image), tensor(channels, filters, 3, 3), *window[:2], f, [0, 0], 1]
        row = [tensor(*image[:3]), tensor(channels, filters, 3), [step], [1], f, [0]]
        yield gpu, ["conv2d_nchw.cuda", *plain, *window, f]
        yield "rocm -mcpu=gfx906", ["conv2d_nchw.cuda", *one, *window, f]
        yield gpu, ["conv2d_nchw_winograd.cuda", *plain, [1, 1], *window[1:], f]
        yield gpu, ["depthwise_conv2d_nchw.cuda", *depthwise, f]
        yield gpu, ["group_conv2d_nchw.cuda", *grouped]
        yield gpu, ["conv2d_transpose_nchw.cuda", *transposed]
        yield gpu, ["conv1d_transpose_nchw.cuda", *row]
        yield x86, ["conv2d_NCHWc.x86", *plain, *window, "NCHW", "NCHW", f]
        yield x86, ["conv2d_NCHWc.x86", *one, *window, "NCHW", "NCHW", f]
        yield x86, ["depthwise_conv2d_NCHWc.x86", *depthwise, "NCHW", "NCHW", f]
        yield arm, ["depthwise_conv2d_nchw.arm_cpu", *depthwise, f]
        yield arm, ["conv2d_nchw_spatial_pack.arm_cpu", *plain, *window, f]
        rows, features = image[3], image[2]
        yield gpu, dense_key("dense_small_batch.gpu", rows, filters, features)
        yield from ((x86, dense_key(name, rows, filters, features)) for name in (PACK, NOPACK))
        batched = [tensor(2, rows, features), tensor(2, filters, features), [2, rows, filters]]
        yield gpu, ["batch_matmul.cuda", *batched, f, 0, 1]
        yield x86, ["batch_matmul.x86", *batched, f, 0, 1]


def near(value):
    """Values that an edit could make of a knob's."""
    if not isinstance(value, list):
        return [value + 1, value + 2]
    if isinstance(value[0], str):
        words = ("none", "unroll", "vec")
        return [[*value[:n], word, *value[n + 1 :]] for n in range(len(value)) for word in words]
    places = range(1, len(value))
    return [[*value[:n], value[n] + d, *value[n + 1 :]] for n in places for d in (1, 2, 32)]


def test_the_spaces_that_vouch_for_unchecked_records_are_those_of_tvm(in_tvm):
    script = """
from tvm import autotvm
def frozen(value): return tuple(map(frozen, value)) if isinstance(value, list) else value
def entity(name, choice):
    config = autotvm.task.ConfigEntity(-1, None, {name: choice}, [])
    return config.to_json_dict()["entity"][0]
spaces = []
for target, key in json.loads(sys.argv[1]):
    knobs = autotvm.task.create(key[0], frozen(key[1:]), target).config_space.space_map
    spaces.append([[entity(name, c) for c in knob.entities] for name, knob in knobs.items()])
print(json.dumps(spaces))
"""
    cases = [*spaces_to_compare()]

    for (target, key), space in zip(cases, in_tvm(script, json.dumps(cases)), strict=True):
        first = [choices[0] for choices in space]
        for number, choices in enumerate(space):
            edits = [[name, kind, v] for name, kind, value in choices for v in near(value)]
            for knob in choices + edits:
                config = [*first[:number], knob, *first[number + 1 :]]
                misfit = why_outside_space(key, config, parse_target(target))
                assert (misfit is None) == (knob in choices), (key, knob, misfit)


def tuned_for(service, target, workload):
    """The targets and workloads in the log of a job for one of TVM 0.7's warnings."""
    warning = (
        f"Cannot find config for target={target}, workload={workload}. "
        "A fallback configuration is used, which may bring great performance regression."
    )
    job = service.tune(build_output=warning, trials=1)
    assert job.state == "succeeded"
    inputs = [entry["input"] for entry in entries(service.client.job_log(job.id))]
    shared = service.client.device_log(job.workloads[0].device, target=target)
    assert all(given[1:] in [e["input"][1:] for e in entries(shared)] for given in inputs)
    return {given[0] for given in inputs}, [[given[1], *given[2]] for given in inputs]


def test_a_job_log_has_the_key_and_the_target_that_tvm_0_7_printed(service):
    target, operand = "llvm -keys=cpu -link-params=0", ("TENSOR", (2, 8, 16), "float32")
    tensors = [tensor(2, 8, 16)] * 2

    targets, keys = tuned_for(service, target, ("batch_matmul.x86", operand, operand))

    assert targets == {target}
    assert keys == [
        ["batch_matmul.x86", *tensors, [2, 8, 8], "float32", 0, 1],
        ["batch_matmul.x86", *tensors],
    ]


def test_a_job_log_has_the_scalar_strides_of_a_direct_topi_call(service, in_tvm):
    operands = [("TENSOR", shape, "float32") for shape in ((1, 8, 10, 10), (8, 8, 3, 3))]
    workload = ("conv2d_NCHWc.x86", *operands, 1, 1, 1, "NCHW", "NCHW", "float32")

    _, keys = tuned_for(service, "llvm -keys=cpu", workload)

    assert json.loads(json.dumps(workload)) in keys
    script = """
from tvm import autotvm, te, topi
data, weight = te.placeholder((1, 8, 10, 10)), te.placeholder((8, 8, 3, 3))
history = autotvm.apply_history_best(map(autotvm.record.decode, sys.argv[1].splitlines()))
with history, tvm.target.Target("llvm") as target:
    out = topi.x86.conv2d_NCHWc(data, weight, 1, 1, 1, "NCHW", "NCHW", "float32")
    tvm.build(topi.x86.schedule_conv2d_NCHWc([out]), [data, weight, out])
    print(json.dumps(history.query(target, autotvm.task.get_workload([out])).is_fallback))
"""
    assert in_tvm(script, service.client.job_log(next(service.client.jobs()).id)) is False
