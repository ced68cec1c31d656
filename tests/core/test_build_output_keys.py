"""Keys of every version, their operators, and what the user is told about them."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from tunehub_core.build_output import current_key, default_key, operator_of, read_build_output
from tunehub_core.errors import InputError
from tunehub_core.operators import Operator, TemplateCall
from tunehub_core.operators.layers import parse_layer
from tunehub_core.targets import parse_target

# For each operator and target, what TVM 0.19 gave for a one-operator Relay function: `keys` from
# extract_from_program (less those legalized into another dtype), `default` from
# select_implementation.
RECORDED = Path(__file__).parents[1] / "data" / "build_output" / "relay-0.19.jsonl"
RELAY = [json.loads(line) for line in RECORDED.read_text().splitlines()]


def tensor(*shape, dtype="float32"):
    return ["TENSOR", list(shape), dtype]


def tuples(value):
    return tuple(map(tuples, value)) if isinstance(value, list) else value


def warning(key, target="cuda"):
    return f"Cannot find config for target={target}, workload={tuples(key)}. A fallback\n"


def read_one(key, target="cuda", asked=None):
    (finding,) = read_build_output(warning(key, target), asked and parse_target(asked)).findings
    return finding


def said(text):
    return " ".join(remark.message for remark in read_build_output(text).remarks)


WINDOW = [[1, 1], [1, 1, 1, 1], [1, 1]]
PLAIN = [tensor(1, 32, 14, 14), tensor(64, 32, 3, 3)]
CONV = ["conv2d_nchw.cuda", *PLAIN, *WINDOW, "float32"]
CONV_X86 = ["conv2d_NCHWc.x86", *PLAIN, *WINDOW, "NCHW", "NCHW", "float32"]
DENSE = [tensor(1, 32), tensor(16, 32), None, "float32"]
BATCHES = [tensor(4, 8, 32), tensor(4, 16, 32)]
TRANSPOSE = ["conv2d_transpose_nchw.cuda", PLAIN[0], tensor(32, 8, 3, 3), *WINDOW[:2], "float32"]
TRANSPOSE_1D = [
    "conv1d_transpose_nchw.cuda",
    tensor(1, 8, 16),
    tensor(8, 4, 3),
    [1],
    [0, 0],
    "float32",
    [0],
]


@pytest.mark.parametrize("row", RELAY, ids=lambda row: f"{row['target']} {row['operator']['op']}")
def test_agrees_with_relay(row):
    operator = TypeAdapter(Operator).validate_python(row["operator"])
    target = parse_target(row["target"])
    assert default_key(operator, target) == row["default"]
    for key in row["keys"]:
        finding = read_one(key, row["target"])
        assert (finding.key, finding.operator, finding.printed_key) == (key, operator, None)


@pytest.mark.parametrize(
    ("printed", "key"),
    [
        (["dense_small_batch.cuda", *DENSE], ["dense_small_batch.gpu", *DENSE]),
        (["dense_large_batch.gpu", *DENSE[:2]], ["dense_large_batch.gpu", *DENSE]),
        (["conv2d_nchw.cuda", *PLAIN, 1, 1, 1], CONV),
        (["conv2d_nchw.cuda", *PLAIN, [1, 1], [1, 1], [1, 1], "float32"], CONV),
        (
            ["batch_matmul.cuda", *BATCHES],
            ["batch_matmul.cuda", *BATCHES, [4, 8, 16], "float32", 0, 1],
        ),
        ([*TRANSPOSE, [1, 0]], [*TRANSPOSE, [1, 0], 1]),
    ],
)
def test_an_older_spelling_is_translated_and_kept(printed, key):
    finding = read_one(printed)
    assert (finding.key, finding.printed_key) == (key, printed)
    assert finding.operator == operator_of(key) == operator_of(printed)
    assert current_key(printed, None) == current_key(key, None) == key


@pytest.mark.parametrize(
    "row",
    [row for row in RELAY if "rocm" in row["target"] and row["operator"]["op"] == "dense"],
    ids=lambda row: row["operator"]["dtype"],
)
def test_dense_rocm_is_the_dense_that_relay_now_has_for_rocm(row):
    printed = ["dense.rocm", *row["default"][1:]]
    finding = read_one(printed, row["target"])
    assert (finding.key, finding.printed_key) == (row["default"], printed)
    assert finding.operator == TypeAdapter(Operator).validate_python(row["operator"])
    assert "dense.rocm has no knobs" in said(warning(printed, row["target"]))


DATA, WEIGHT = [1, 32, 14, 14, "float32"], [64, 32, 3, 3, "float32"]
LAYER = "conv2d:1x32x14x14,64x32x3x3,padding=1"


@pytest.mark.parametrize(
    ("printed", "layer"),
    [
        (["conv2d", DATA, WEIGHT, [1, 1], [1, 1], "NCHW", "float32"], LAYER),
        (["conv2d", DATA, WEIGHT, 1, 1, 1, "NCHW", 0], LAYER),
        (
            ["depthwise_conv2d_nchw", DATA, [32, 1, 3, 3, "float32"], 2, 0, 1, "float32"],
            "conv2d:1x32x14x14,32x1x3x3,stride=2,groups=32",
        ),
        (
            ["group_conv2d_nchw", DATA, [64, 8, 3, 3, "float32"], 1, 0, 1, 4, "float32"],
            "conv2d:1x32x14x14,64x8x3x3,groups=4",
        ),
        (["dense", [1, 8, "float32"], [4, 8, "float32"], [4, "float32"], 0], "dense:1x8,4x8"),
        (["batch_matmul", [2, 1, 8, "float32"], [2, 4, 8, "float32"]], "batch_matmul:2x1x8,2x4x8"),
    ],
)
@pytest.mark.parametrize("target", ["llvm -target=x86_64-linux-gnu", "cuda", "rocm"])
def test_a_key_from_before_0_7_gets_the_default_template(printed, layer, target):
    finding = read_one(printed, target)
    assert finding.operator == parse_layer(layer)
    assert finding.key == default_key(finding.operator, parse_target(target))
    assert finding.printed_key is finding.printed_target is None
    assert "0.7 or later" in said(warning(printed, target))


def test_a_task_line_without_a_target_still_gives_its_operator():
    key = tuples(["conv2d", DATA, WEIGHT, *WINDOW, "NCHW", "float32"])
    (finding,) = read_build_output(
        f"Task(func_name=x, args=(), kwargs={{}}, workload={key})"
    ).findings
    assert (finding.target, finding.operator) == (None, parse_layer(LAYER))


def test_a_bare_key_is_read():
    (finding,) = read_build_output(f"please tune {tuples(CONV)}").findings
    assert (finding.key, finding.target) == (CONV, None)


def with_rewritten(original, data, weight, **renamed):
    rest = [renamed.get(a, a) if isinstance(a, str) else a for a in original[3:]]
    return original, [original[0], tensor(*data), tensor(*weight), *rest]


WINOGRAD = ["conv2d_nchw_winograd.cuda", *CONV[1:]]
PRETRANSFORMED = "conv2d_nchw_winograd_without_weight_transform.cuda"
WIDE = tensor(1, 32, 16, 16)


@pytest.mark.parametrize(
    ("original", "rewritten"),
    [
        with_rewritten(CONV_X86, (1, 8, 14, 14, 4), (4, 8, 3, 3, 4, 16), NCHW="NCHW4c"),
        with_rewritten(
            ["conv2d_NCHWc_int8.x86", *CONV_X86[1:]],
            *((1, 4, 14, 14, 8), (4, 4, 3, 3, 2, 16, 4)),
            NCHW="NCHW8c",
        ),
        with_rewritten(
            ["depthwise_conv2d_NCHWc.x86", PLAIN[0], tensor(32, 1, 3, 3), *CONV_X86[3:]],
            *((1, 4, 14, 14, 8), (4, 1, 3, 3, 1, 8)),
            NCHW="NCHW8c",
        ),
        with_rewritten(["dense_pack.x86", *DENSE], (1, 32), (2, 32, 8)),
        (WINOGRAD, [PRETRANSFORMED, PLAIN[0], tensor(4, 4, 32, 64), *CONV[3:]]),
        (
            [WINOGRAD[0], WIDE, *CONV[2:]],
            [PRETRANSFORMED, WIDE, tensor(6, 6, 32, 64), *CONV[3:]],
        ),
    ],
)
def test_a_rewritten_key_is_folded_into_its_original(original, rewritten):
    target = "cuda" if original[0].endswith("cuda") else "llvm -mcpu=haswell"
    for keys in ([original, rewritten], [rewritten, original], [rewritten]):
        text = "".join(warning(key, target) for key in keys)
        (finding,) = read_build_output(text).findings
        assert (finding.key, finding.line, finding.printed_key) == (original, 1, None)
        assert finding.operator == operator_of(original) == operator_of(rewritten)
        assert ("rewritten layout" in said(text)) == (len(keys) == 1)


@pytest.mark.parametrize(
    "key",
    [
        TRANSPOSE_1D,
        ["batch_matmul.cuda", *BATCHES[:1], tensor(4, 32, 16), [4, 8, 16], "float32", 0, 0],
        ["dense_small_batch.gpu", *DENSE[:2], tensor(16), "float32"],
        ["depthwise_conv2d_nchw.cuda", PLAIN[0], tensor(32, 2, 3, 3), *CONV[3:]],
        ["conv2d_nchw.cuda", *PLAIN, *WINDOW, "bfloat16"],
    ],
)
def test_what_no_plain_operator_leads_to_is_a_template_call(key):
    assert read_one(key).operator == TemplateCall(key=key)


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        (["dense_cublas.cuda", *DENSE], "vendor library cublas"),
        (["tutorial/matmul", 8, 8, "float32"], "tutorial/matmul is not one of TVM's"),
        (["my_conv.cuda", *CONV[1:]], "not one of TVM's"),
        (["dense_pack.x86", tensor("any_dim", 32), *DENSE[1:]], "dynamic"),
        (["dense_pack.x86", tensor("?", 32), *DENSE[1:]], "dynamic"),
        (["dense_pack.x86", tensor(1, 31), *DENSE[1:]], "31 features"),
        (["dense_pack.x86", tensor(2**30, 32), *DENSE[1:]], "GiB"),
        ([*CONV[:3], *CONV[4:5]], "damaged"),
        (["bitserial_dense", DATA, WEIGHT], "no counterpart"),
    ],
)
def test_what_cannot_be_tuned_gets_its_reason(key, reason):
    finding = read_one(key)
    assert finding.operator is None
    assert reason in finding.reason
    with pytest.raises(InputError, match=reason):
        operator_of(key)


def test_findings_are_split_by_target_and_repeats_dropped():
    text = "".join(warning(CONV, target) for target in ("rocm", "cuda", "rocm"))
    findings = read_build_output(text).findings
    assert [(finding.line, str(finding.target)) for finding in findings] == [
        (1, "rocm"),
        (2, "cuda"),
    ]


def test_a_target_of_another_kind_takes_over_the_operator():
    assert read_one(CONV, asked="llvm").key == CONV_X86
    assert read_one(CONV_X86, "llvm", asked="cuda").key == CONV
    assert read_one(CONV, "metal", asked="llvm").key == CONV_X86
    assert read_one(["dense_small_batch.cuda", *DENSE], asked="rocm").printed_key is None
    assert read_one(WINOGRAD, asked="cuda -arch=sm_90").key == WINOGRAD
    assert "written for a GPU" in read_one(TRANSPOSE_1D, asked="llvm").reason


def test_an_unknown_target_is_the_reason():
    assert "'metal'" in read_one(CONV, "metal -keys=metal,gpu").reason


@pytest.mark.parametrize(
    ("target", "kept"),
    [
        ("llvm -keys=cpu -link-params=0", True),
        ("llvm -mcpu=haswell -keys=cpu", True),
        ("llvm -keys=cpu -mcpu=haswell", False),
        ("llvm -device=tracing", False),
        ("llvm -mattr=avx2", False),
    ],
)
def test_the_printed_target_is_kept_where_it_differs_and_is_safe(target, kept):
    finding = read_one(CONV_X86, target)
    assert finding.target == parse_target(target)
    assert finding.printed_target == (target if kept else None)
    assert read_one(CONV_X86, target, asked="llvm -mcpu=znver3").printed_target is None


def test_remarks():
    assert said(warning(CONV_X86, "llvm -mcpu=haswell")) == ""
    assert "-mcpu" in said(warning(CONV_X86, "llvm -keys=cpu"))
    assert "tile_inner" in said(warning(["dense_pack.x86", *DENSE], "llvm"))
    assert "Send the model" in said("Warning: Tuning record is not found for primfunc: conv2d")
    assert "log push" in said(json.dumps({"input": ["cuda", CONV[0], CONV[1:], {}]}))
    assert "DEBUG" in said("")


VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, -1, 2**40, 1.5, "", "NCHW", "TENSOR", "float32", "n"]),
    lambda values: st.lists(values, max_size=5),
    max_leaves=6,
)
TENSORS = st.lists(st.integers(0, 4), max_size=7).map(lambda shape: tensor(*shape))
KEYS = [key for row in RELAY for key in row["keys"]] + [
    TRANSPOSE,
    [PRETRANSFORMED, *CONV[1:]],
    ["conv2d", DATA, WEIGHT, *WINDOW, "NCHW", "float32"],
    ["dense", DATA[2:], WEIGHT[2:], 0, 0],
]


@settings(derandomize=True, database=None, deadline=None, max_examples=1000)
@given(st.sampled_from(KEYS), st.integers(0, 9), st.lists(VALUES | TENSORS, max_size=2))
def test_any_key_gives_an_operator_or_a_reason(key, at, values):
    key = [*key[:at], *values, *key[at + 1 :]]
    current = current_key(key, parse_target("cuda"))
    try:
        operator = operator_of(key)
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert operator.label
        assert current_key(current, None) == current
    assert len(read_build_output(warning(key)).findings) == 1
