import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunehub_core.errors import InputError
from tunehub_core.operators import BatchMatmul, Conv2d, Dense
from tunehub_core.operators.layers import looks_like_layer, parse_layer

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
CONV = "conv2d:1x8x14x14,16x8x3x3"
small = st.integers(1, 3)


@st.composite
def convolutions(draw):
    groups, per_group, filters, height, width = (draw(small) for _ in range(5))
    shapes = {
        "NCHW": ((2, groups * per_group, 9, 11), (groups * filters, per_group, height, width)),
        "NHWC": ((2, 9, 11, groups * per_group), (height, width, per_group, groups * filters)),
    }
    layout = draw(st.sampled_from(list(shapes)))
    dtypes = st.sampled_from(draw(st.sampled_from([("float16", "float32"), ("int8", "int32")])))
    return Conv2d(
        input=shapes[layout][0],
        weight=shapes[layout][1],
        stride=draw(st.tuples(small, small)),
        padding=draw(st.tuples(*[st.integers(0, 2)] * 4)),
        dilation=draw(st.tuples(small, small)),
        groups=groups,
        layout=layout,
        **{name: draw(dtypes) for name in ("dtype", "weight_dtype", "out_dtype")},
    )


@pytest.mark.parametrize(
    ("text", "operator"),
    [
        ("dense:128x768,512x768", Dense(input=(128, 768), weight=(512, 768))),
        (" dense: 1X8, 4\u00d78 ", Dense(input=(1, 8), weight=(4, 8))),
        ("batch_matmul:2x3x4,2x5x4", BatchMatmul(input=(2, 3, 4), weight=(2, 5, 4))),
        (
            f"{CONV},stride=2,padding=1x0",
            Conv2d(input=(1, 8, 14, 14), weight=(16, 8, 3, 3), stride=(2, 2), padding=(1, 0, 1, 0)),
        ),
    ],
)
def test_a_layer_is_read(text, operator):
    assert parse_layer(text) == operator


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("pool:1x8,4x8", "not an operator"),
        ("dense:1x8", "its input and its weight"),
        ("dense:1x8x8,4x8", "each with 2"),
        ("dense:1x8,4x9", "8 features"),
        ("dense:0x8,4x8", "greater than"),
        ("dense:1x8,4x8,stride=1", "cannot use 'stride=1'"),
        ("dense:1x8,4x8,dtype=float7", "float32"),
        (f"{CONV},stride=1,stride=2", "given once"),
        (f"{CONV},stride", "NAME=VALUE"),
        (f"{CONV},padding=-1", "padding"),
        (f"{CONV},padding=1x1x1", "padding"),
    ],
)
def test_a_bad_layer_is_explained(text, words):
    with pytest.raises(InputError, match=words):
        parse_layer(text)


def test_layers_are_told_from_paths():
    assert all(map(looks_like_layer, ["dense:1x8,4x8", "conv2d:", "pool:oops"]))
    assert not any(map(looks_like_layer, ["build.txt", "-", "C:\\build.txt", "C:/b", "./dense:1"]))


@seeded
@given(convolutions())
def test_a_label_reads_back(operator):
    assert parse_layer(operator.label) == operator


@seeded
@given(st.integers(0, 45), st.integers(0, 4), st.text("0123456789x,=:-.a \u0663", max_size=25))
def test_an_edited_layer_is_read_or_explained(at, length, piece):
    text = f"{CONV},stride=2,padding=1"
    try:
        operator = parse_layer(text[:at] + piece + text[at + length :])
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert min(operator.output) >= 1
