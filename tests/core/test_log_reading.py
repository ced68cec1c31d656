import codecs
import copy
import gzip
import json
import random

import pytest

from tests.support.logged import GPU_KNOBS, conv_key, dense_key, dense_line, line, tensor
from tunehub_core.build_output.blocks import BLOCK
from tunehub_core.errors import InputError
from tunehub_core.logs import ImportReport, device_named_by, log_lines, pieces, read_log
from tunehub_core.logs.autotvm_log import log_line
from tunehub_core.logs.competing_keys import CompetingKeys
from tunehub_core.logs.report import extend
from tunehub_core.targets import parse_target
from tunehub_core.trials import Candidate

BAD_LINES = [
    ("blank", " \t\n"),
    ("cut_off", line()[:200] + "\n"),
    ("damaged", "Traceback (most recent call last):\n"),
    ("damaged", line().replace('"', "'")),
    ("damaged", "[" * 50_000 + "\n"),
    ("damaged", "x" * 300_000 + "\n"),
    ("damaged", line(knobs=[["tile_f", "sp", [-1, 0]]])),
    ("damaged", line(knobs=[["tile_f", "xx", 1]])),
    ("failed", line(costs=[1e9], error=4)),
    *(("cost", line(costs=c)) for c in ([float("nan")], [float("inf")], [0], [3, -1], [], ["1"])),
    ("cost", line(costs=[10**400])),
    ("format", '{"i": ["llvm", "topi_nn_conv2d"], "r": [[0.1], 0, 1, 1], "v": 0.1}\n'),
    ("format", '{"i": [["[]", "llvm"], [[], []]], "r": [[0.1], 0, 1, 1], "v": "v0.6"}\n'),
    ("target", line(target="metal")),
    ("target", line(target="llvm -mattr=" + "a," * 900 + "a")),
    ("target", line(target="llvm -mtriple=armfoo-linux")),
    ("target", line(target="llvm -mtriple=aarch64-linux-gnu -mfloat-abi=softfp")),
    ("workload", line(["dense_pack.x86", tensor("any_dim", 8), tensor(8, 8), None, "float32"])),
    ("workload", line(conv_key(template="conv2d_nchw_winograd.cuda", dtype="int8"))),
    ("config", line(knobs=GPU_KNOBS[1:])),
    ("config", line(knobs=[["tile_f", "sp", [-1, 2]], *GPU_KNOBS[1:]])),
]


def read(log):
    report = ImportReport()
    records = list(read_log([log if isinstance(log, bytes) else log.encode()], report))
    return records, report


def reasons(report):
    return {number: group.reason for group in report.skipped for number in group.lines}


@pytest.mark.parametrize(("reason", "bad"), BAD_LINES, ids=[reason for reason, _ in BAD_LINES])
def test_a_bad_line_is_reported_and_costs_no_good_one(reason, bad):
    records, report = read("# a comment\n" + line() + bad + line(conv_key(8)))

    assert [record.line for record in records] == [2, 4]
    assert reasons(report) == {3: reason}


def test_what_a_record_holds():
    target = "llvm -target=aarch64-linux-gnu -mattr=neon -model=rk3399 --system-lib -num-cores=4"
    key = ["tutorial/matmul", 512, True, 2.0, "float32"]

    (record,), _ = read(line(key, [["tile", "ot", [1, 2]]], target, [0.25, 0.75]))

    assert str(record.target) == "llvm -mattr=+neon -model=rk3399 -mtriple=aarch64-linux-gnu"
    assert json.dumps(record.keys) == '[["tutorial/matmul", 512, 1, 2, "float32"]]'
    assert (record.seconds, record.index, record.tvm_version) == (0.5, 7, "0.7.0")


def test_whole_numbers_may_have_a_point():
    respelt = line().replace('"index": 7', '"index": 7.0').replace("], 0, 1.5", "], 0.0, 1.5")

    assert respelt.count(".0,") == 2
    assert read(respelt) == read(line())


def test_a_record_that_was_appended_to_an_unfinished_line_is_kept():
    records, report = read(line()[:90] + line(conv_key(8)).strip() + line(conv_key(4)))

    assert [record.keys for record in records] == [[conv_key(8)], [conv_key(4)]]
    assert reasons(report) == {1: "cut_off"}


def test_a_knob_that_tvm_has_gained_is_added():
    (record,), _ = read(dense_line("dense_pack.x86", "llvm", 0.1))

    assert record.mended
    assert record.config[-1] == ["tile_inner", "sp", [-1, 1]]


def test_an_old_key_is_kept_beside_the_current_one():
    old = dense_key("dense_small_batch.cuda")

    (record,), _ = read(line(old, [["tile_k", "sp", [-1, 8]]]))

    assert record.keys == [dense_key("dense_small_batch.gpu"), old]


def test_dense_rocm_gets_its_new_key_only_with_a_config_that_builds_there():
    old, new = dense_key("dense.rocm"), dense_key("dense_large_batch.gpu")
    knobs = [["tile_x", "sp", [-1, 1, 2, 1]], ["tile_y", "sp", [-1, 1, 2, 1]]]
    knobs.append(["tile_k", "sp", [-1, 4, 1]])

    records, _ = read(line(old, knobs, "rocm") + line(old, [], "rocm"))

    assert [record.keys for record in records] == [[new, old], [old]]
    assert old in CompetingKeys([new])


def test_output_padding_that_strayed_into_the_weight_is_put_back():
    data, weight, rest = tensor(1, 8, 4, 4), tensor(8, 2, 3, 3), [[1, 1], [0] * 4, "float32"]
    template = "conv2d_transpose_nchw.arm_cpu"

    (record,), _ = read(line([template, data, [*weight, [0, 0]], *rest]))

    assert record.keys == [[template, data, weight, *rest, [0, 0]]]


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("cuda -model=1080ti", "cuda-1080ti"),
        ("cuda -model=Tesla_V100 -arch=sm_70", "cuda-v100"),
        ("cuda -model=unknown -arch=sm_80", None),
        ("rocm -model=gfx906 -mcpu=gfx900", "rocm-gfx906"),
        ("rocm -model=vega20 -mcpu=gfx906", "rocm-gfx906"),
        ("llvm -mcpu=skylake-avx512", "llvm-skylake-avx512"),
        ("llvm -mcpu=cortex-a53 -model=bcm2837", "llvm-bcm2837"),
        ("llvm -mcpu=generic", None),
    ],
)
def test_the_device_that_a_target_names(target, name):
    assert device_named_by(parse_target(target)) == name


def test_competing_keys_are_siblings_rewritten_keys_and_older_spellings():
    packed = ["dense_pack.x86", tensor(4, 32), tensor(2, 32, 8), None, "float32"]
    ours = CompetingKeys([conv_key(), dense_key("dense_nopack.x86")])

    assert conv_key(template="conv2d_nchw_winograd.cuda") in ours
    assert ["conv2d_nchw.cuda", *conv_key()[1:3], 1, 1, 1] in ours
    assert dense_key("dense_cblas.x86") in ours
    assert packed in ours
    assert conv_key(stride=2) not in ours
    assert conv_key(8) not in ours


def test_an_archive_is_named_as_one():
    with pytest.raises(InputError, match="Unpack it"):
        read(gzip.compress(line().encode()))


@pytest.mark.parametrize("shift", range(-3, 3))
def test_a_line_end_at_the_edge_of_a_block_counts_once(shift):
    log = b"x" * (BLOCK + shift) + b"\r\r\n" + b"y" * BLOCK + b"\r\nz"

    assert [text[0] for text in log_lines([log])] == ["x", "y", "z"]


def test_a_report_stays_small_and_still_counts_everything():
    log = "\n" * 5000 + "".join(line(target=f"kind{n}") for n in range(200))

    _, report = read(log)

    assert sum(group.count for group in report.skipped) == 5200
    assert len(report.skipped) < 60
    assert len(report.skipped[0].lines) == 1000


@pytest.mark.parametrize("seed", range(30))
def test_any_mixture_reads_the_same_in_any_encoding_and_in_pieces(seed):
    rng = random.Random(seed)
    mixture = [(None, line(conv_key(n + 1))) for n in range(20)] + rng.choices(BAD_LINES, k=10)
    rng.shuffle(mixture)
    text = "".join(text for _, text in mixture).replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    log = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]))

    records, report = read(log)

    assert reasons(report) == {n: why for n, (why, _) in enumerate(mixture, 1) if why}
    assert sorted(record.keys for record in records) == [[conv_key(n + 1)] for n in range(20)]
    step = rng.randrange(1, 9000)
    chunks = [log[at : at + step] for at in range(0, len(log), step)]
    joined, lines = ImportReport(), []
    for before, piece in pieces(chunks, rng.randrange(10, 5000)):
        assert piece.startswith(codecs.BOM_UTF8)
        found, part = read(piece)
        lines += [before + record.line for record in found]
        extend(joined, part, before)
    assert (lines, joined) == ([record.line for record in records], report)


def places(value):
    if isinstance(value, list | dict):
        for place in value if isinstance(value, dict) else range(len(value)):
            yield value, place
            yield from places(value[place])


@pytest.mark.parametrize("seed", range(10))
def test_a_changed_record_is_reported_or_survives_being_written_and_read(seed):
    rng = random.Random(seed)
    odd = [None, True, -1, 0, 2.5, 10**30, float("nan"), "", "\ud800", "SAME", [], [[]], {}, [1, 1]]
    sources = [
        line(),
        dense_line("dense_pack.x86", "llvm", 0.1),
        line(conv_key(template="depthwise_conv2d_nchw.cuda")),
        line(conv_key(template="conv2d_nchw_winograd_without_weight_transform.cuda")),
        line(["batch_matmul.mali", tensor(2, 4, 8), tensor(2, 4, 8)]),
        line(["conv2d", [1, 8, 8, 8, "float32"], [8, 8, 3, 3, "float32"], 1, 1, 1, "NCHW", 0]),
    ]
    ours, kept = CompetingKeys([conv_key()]), 0
    for _ in range(500):
        entry = json.loads(rng.choice(sources))
        for _ in range(rng.randint(1, 2)):
            holder, place = rng.choice(list(places(entry)))
            if rng.random() < 0.3:
                del holder[place]
            else:
                holder[place] = copy.deepcopy(rng.choice(odd))

        records, report = read(json.dumps(entry))

        assert len(records) + len(report.skipped) == 1
        report.model_dump_json()
        for record in records:
            kept += 1
            key = record.keys[0]
            candidate = Candidate(template=key[0], config=record.config, index=record.index)
            candidate = Candidate.model_validate_json(candidate.model_dump_json())
            text = log_line(key, str(record.target), candidate, record.seconds, tvm_version="0")
            (again,), _ = read(text)
            assert (again.config, again.seconds) == (record.config, record.seconds)
            assert key in CompetingKeys([key])
            assert key not in ours or key[1:3] == conv_key()[1:3]
    assert kept > 20
