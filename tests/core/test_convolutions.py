"""conv2d_transpose, conv1d and conv3d: their layers and their keys."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.core.test_build_output_keys import TENSORS, VALUES, read_one
from tunehub_core.build_output import default_key, operator_of
from tunehub_core.errors import InputError
from tunehub_core.operators import REGISTRY
from tunehub_core.operators.layers import parse_layer
from tunehub_core.targets import parse_target

# What extract_from_program of TVM 0.19 gave for a one-operator Relay function, the default first.
RECORDED = Path(__file__).parents[1] / "data" / "build_output" / "convolutions-0.19.jsonl"
RELAY = [json.loads(line) for line in RECORDED.read_text().splitlines()]
KEYS = [key for row in RELAY for key in row["keys"]]
TRANSPOSE = "conv2d_transpose:1x8x5x5,8x4x3x3"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@pytest.mark.parametrize("row", RELAY, ids=lambda row: f"{row['target']} {row['layer']}")
def test_agrees_with_relay(row):
    operator = parse_layer(row["layer"])
    assert default_key(operator, parse_target(row["target"])) == next(iter(row["keys"]), None)
    for key in row["keys"]:
        finding = read_one(key, row["target"])
        if key[0] == "conv2d_NCHWc.x86":  # Nothing in the key shows that it was transposed.
            assert (finding.operator.output, finding.printed_key) == (operator.output, key)
        else:
            assert (finding.key, finding.operator) == (key, operator)


def test_another_target_takes_over_the_operator_if_it_has_a_template():
    cuda, llvm = parse_target("cuda"), parse_target("llvm")
    transpose, conv1d = parse_layer(TRANSPOSE), parse_layer("conv1d:1x8x9,4x8x3")
    assert read_one(default_key(transpose, cuda), asked="llvm").key == default_key(transpose, llvm)
    assert "no template" in read_one(default_key(conv1d, cuda), asked="llvm").reason


@pytest.mark.parametrize("target", ["cuda", "llvm", "llvm -device=arm_cpu"])
def test_a_transposed_convolution_from_before_0_7(target):
    tensors = [[1, 8, 5, 5, "float32"], [8, 4, 3, 3, "float32"]]
    finding = read_one(["conv2d_transpose_nchw", *tensors, [1, 1], [0, 0], "float32"], target)
    assert finding.operator == parse_layer(TRANSPOSE)
    assert finding.key == default_key(finding.operator, parse_target(target))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("conv2d_transpose:1x8x5x5,4x8x3x3", "IOHW"),
        (f"{TRANSPOSE},groups=3", "do not divide"),
        (f"{TRANSPOSE},stride=2,output_padding=2", "less than the stride"),
        (f"{TRANSPOSE},padding=4", "leaves none"),
        ("conv1d:1x8x9,4x8x3,layout=NWC", "WIO"),
        ("conv1d:1x8x9,4x8x3,stride=1x2", "stride"),
        ("conv3d:1x8x9x9,4x8x3x3", "each with 5"),
        ("conv3d:1x8x2x9x9,4x8x3x3x3", "larger than the padded input"),
    ],
)
def test_a_bad_layer_is_explained(text, words):
    with pytest.raises(InputError, match=words):
        parse_layer(text)


@seeded
@given(st.sampled_from(list(REGISTRY.values())), st.data())
def test_a_label_reads_back(kind, data):
    operator = parse_layer(kind.example)
    for name in sorted({"stride", "padding", "dilation"} & set(kind.model_fields)):
        sizes = st.tuples(*[st.integers(1, 3)] * len(getattr(operator, name)))
        operator = kind(**operator.model_dump() | {name: data.draw(sizes)})
    assert parse_layer(operator.label) == operator


@seeded
@given(st.sampled_from(KEYS), st.integers(0, 8), st.lists(VALUES | TENSORS, max_size=2))
def test_any_key_gives_an_operator_or_a_reason(key, at, values):
    try:
        operator = operator_of([*key[:at], *values, *key[at + 1 :]])
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert type(operator).model_validate_json(operator.model_dump_json()) == operator
