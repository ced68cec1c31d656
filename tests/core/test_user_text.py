import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunehub_core.build_output import read_build_output
from tunehub_core.build_output.user_text import read_user_text
from tunehub_core.errors import InputError

DATA = Path(__file__).parents[1] / "data"
CONV, DENSE = "conv2d:1x16x14x14,16x16x3x3,padding=1", "dense:4x8,8x8"
WARNING = (
    "Cannot find config for target=llvm -mcpu=haswell, workload=('dense_pack.x86', "
    "('TENSOR', (2, 8), 'float32'), ('TENSOR', (8, 8), 'float32'), None, 'float32'). A fallback\n"
)


def layers(source):
    return [(line, operator.label) for line, operator in read_user_text(source).layers]


@pytest.mark.parametrize(
    "text",
    [
        f"# Our layers\n{CONV}\n\n{DENSE}\n{CONV}",
        f"\ufeff// Our layers\r\n{CONV.upper()}  # the first\r\n \r\n\t{DENSE};\r\n",
        f"\r{CONV.replace('x', chr(0xD7))}\r# dense:1x1,1x1\rDense : 4 x 8, 8 x 8\r",
        f'\n"{CONV}",,\n,,\n"{DENSE}",,\n',
        f"\n- `{CONV}`\n---\n2. {DENSE}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_list_is_read_as_people_save_it(text, encoding):
    saved = text.lstrip("\ufeff").encode(encoding)

    assert layers(text) == layers([saved]) == [(2, CONV), (4, DENSE)]
    assert read_user_text(text).remarks == []


def test_a_command_lines_layers_may_share_a_line():
    assert layers(f"{CONV} '{DENSE}'") == [(1, CONV), (1, DENSE)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("conv2:1x16x14x14,16x16x3x3", "Did you mean conv2d, as in"),
        ("conv:1x16x14x14,16x16x3x3", "Did you mean conv2d, as in"),
        ("dense 4x8,8x8", "Did you mean dense, as in dense:"),
        ("pool:1x8,4x8", "not an operator"),
        ("dense:", "its input and its weight"),
        (f"{CONV},stride=two", "stride takes one whole number"),
        (f"{CONV},stride=1x2x3", "stride takes one whole number"),
        ("dense:0x8,8x8", "input should be greater than or equal to 1"),
        ("dense:" + "1x" * 1000, "too long"),
    ],
    ids=lambda value: value[:30],
)
def test_a_typo_is_named_with_its_line(line, words):
    for text, number in [(line, 1), (f"{DENSE}\n\n{line}\n{CONV}", 3)]:
        with pytest.raises(InputError, match=f"^Line {number}: .*{words}"):
            read_user_text(text)


def test_layers_below_build_output_are_read_and_its_other_lines_are_not():
    noise = "input: 1x3x224x224\ndense: 3.4 ms\n" * 10_000

    found = read_user_text(f"{WARNING}{noise}{DENSE}\nconv2:1x8x8x8,8x8x3x3\n")

    assert [finding.operator.label for finding in found.findings] == ["dense:2x8,8x8"]
    assert [(line, operator.label) for line, operator in found.layers] == [(20_002, DENSE)]
    typo, *others = found.remarks
    assert re.match("Line 20003: .*Did you mean conv2d.* It is left out", typo.message)
    assert others == read_build_output(WARNING).remarks


def test_real_build_output_has_no_layers():
    for path in [*DATA.glob("build_output/*.txt"), *DATA.glob("reports/*.txt")]:
        found, plain = read_user_text([path.read_bytes()]), read_build_output([path.read_bytes()])

        assert vars(found) == {**vars(plain), "layers": []}, path.name


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.integers(0, len(CONV)), st.integers(0, 4), st.binary(max_size=4))
def test_a_damaged_line_never_takes_its_neighbour_away_in_silence(at, length, piece):
    damaged = CONV.encode()[:at] + piece + CONV.encode()[at + length :]
    try:
        found = layers([DENSE.encode() + b"\n" + damaged])
    except InputError as error:
        assert str(error).encode().startswith(b"Line ")
    else:
        assert found[0] == (1, DENSE)


def test_far_too_many_warnings_are_refused_before_all_are_read():
    warnings = (WARNING.replace("(2, 8)", f"({n + 1}, 8)").encode() for n in range(10_000))

    with pytest.raises(InputError, match="more than 1000 workloads"):
        read_user_text(warnings)

    assert sum(1 for _ in warnings) > 3_000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1250", "cp1252"])
def test_a_list_in_any_encoding_is_the_clean_one(encoding):
    text = f"# Gr\xf6\xdfen\r\n{CONV},\xa0stride=2x1\r\n\u201c{DENSE}\u201d\r\n"
    saved = text.replace("x", "\xd7").encode(encoding)

    assert read_user_text([saved]) == read_user_text(f"\n{CONV},stride=2x1\n{DENSE}")
