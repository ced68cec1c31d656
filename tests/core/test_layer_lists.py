"""Layers among columns, in tables, wrapped, and in our own output."""

import io
from pathlib import Path

import pytest
from rich.console import Console

from tunehub._cli.console import table
from tunehub_core.build_output.user_text import read_user_text
from tunehub_core.errors import InputError
from tunehub_core.operators.layers import parse_layer

DATA = Path(__file__).parents[1] / "data"
SHAPES = "conv2d:1x16x14x14,16x16x3x3"
CONV, DENSE = f"{SHAPES},padding=1", "dense:4x8,8x8"
WARNING = (DATA / "build_output/graph-tuner.txt").read_text()


def labels(source):
    return [operator.label for _, operator in read_user_text(source).layers]


def remarks(source):
    return [r.message for r in read_user_text(source).remarks if r.message.startswith("Line ")]


@pytest.mark.parametrize("path", sorted(DATA.glob("layers/*")), ids=lambda path: path.name)
def test_tables_and_our_own_output(path):
    assert labels([path.read_bytes()]) == [CONV, DENSE]


def test_what_our_list_names_as_no_layer_is_said():
    own, template = remarks((DATA / "layers/fell-back.txt").read_text())

    assert own.startswith("Line 4: This workload cannot be tuned")
    assert template.startswith("Line 5: conv1d_transpose_nchw.cuda is left out")


@pytest.mark.parametrize(
    "row",
    [
        "{}\t4",
        "{}   4",
        "{};4;;",
        '"{}",4,"a note, with commas"',
        "7\tstem\t{}\t4",
        "stem,{}",
        "stem: {}",
        "| {} | 4 |",
        "|{}|4|",
        "- [ ] {} (slow)",
        "* _{}_",
        "1) {} - the slowest",
        "#1 {}",
        "{} tuned 64 3.00x",
        "{}.",
        "    {}: it has no record for dense:1x1,1x1",
        "2024-05-01T10:00:00.1234567Z     \x1b[33m{}\x1b[0m",
        '  "{}",',
        "{} \\",
    ],
)
def test_a_layer_ends_where_its_cell_does(row):
    rows = f"{row.format(CONV)}\n{row.format(DENSE)}\n"

    for above in ("", "Layer\tCount\n", WARNING):
        assert labels(above + rows) == [CONV, DENSE]
        assert remarks(above + rows) == []


@pytest.mark.parametrize("gap", ["\t", ";", " | ", '","', " ", ",\n", ",\r\n> ", "\n,", ", \\\n  "])
def test_the_parts_may_be_in_cells_or_lines_of_their_own(gap):
    for above in ("", WARNING):
        assert labels(f"{above}{CONV.replace(',', gap)}\n{DENSE}") == [CONV, DENSE]


def test_a_name_in_a_cell_of_its_own():
    assert labels("op\tinput\tweight\ndense\t4x8\t8x8\n") == [DENSE]


@pytest.mark.parametrize("margin", ["", "    ", "[10:07:59] ", "2024-05-01T10:00:00.1Z ", "ci | "])
def test_a_wrapped_layer_keeps_its_options_among_build_output(margin):
    for lines in (
        [f"{SHAPES},", "padding=1"],
        [SHAPES, "padding=1"],
        [f"{SHAPES},", "Linking", "padding=1"],
    ):
        assert labels(WARNING + "".join(f"{margin}{line}\n" for line in lines)) == [CONV]


@pytest.mark.parametrize(
    "text",
    [
        f"{SHAPES},stride=1 2",
        f"{SHAPES},stride=1\xa02",
        f"{SHAPES},stride=1,2",
        f"{SHAPES},stride=1.5",
        f"{SHAPES},stride=(1,2)",
        f"{SHAPES},padding=1 x4",
        f"{SHAPES},padding=1\nx4",
        f"{SHAPES} stride 2",
        f"{SHAPES},\npading=1",
        f"{SHAPES}\t4\tstride=2",
        f"{DENSE};int8",
        "dense:1 28x8,8x8",
        "dense:4x8,8 8x8",
        "dense:8,16,16,16",
        "dense: 8, 16, 16, 16",
        "dense 8 16 16 16",
        "dense:(8,16),(16,16)",
        "desne:8,16,16,16",
        "dense:8",
        "dense:Bx8,8x8",
    ],
)
def test_a_malformed_layer_is_never_guessed_and_never_vanishes(text):
    with pytest.raises(InputError, match=r"^Line 1: "):
        read_user_text(f"{text}\n{CONV}")
    assert labels(WARNING + text) == []
    assert len(remarks(WARNING + text)) == 1


@pytest.mark.parametrize("text", [f"{CONV}\t4", f"{SHAPES},stride=1 2", "dense:1 6x8,8x8"])
def test_on_the_command_line_too_whitespace_joins_no_numbers(text):
    with pytest.raises(InputError):
        parse_layer(text)


@pytest.mark.parametrize("cell", ["Stride", "**stride**", "`stride`", "Stride (h, w)", "stride_h"])
@pytest.mark.parametrize("after", ["", "\nOne or more operators have not been tuned."])
def test_a_column_of_options_is_not_passed_over(cell, after):
    for text in (f"layer;{cell}\n{CONV};2", f"| {cell} | Layer |\n|--|--|\n| 2 | {CONV} |"):
        with pytest.raises(InputError, match="Line 1: The column 'stride' is not read"):
            read_user_text(text + after)


def test_a_line_of_a_list_that_is_no_layer_is_said():
    assert remarks(f"Layers\n{CONV}\nsoftmax") == [
        "Line 3: 'softmax' is not a layer, and is left out."
    ]


def test_a_long_line_loses_no_layer():
    layers = [f"dense:{n + 1}x8,8x8" for n in range(500)]

    assert labels(repr(layers)) == layers


@pytest.mark.parametrize("headers", [("Operator", "Status"), ("Line>", "Operator", "Target")])
def test_our_tables_at_any_width(headers):
    layers = ["conv2d:1x32x56x56,32x1x3x3,stride=2,padding=10,groups=32", DENSE, CONV]
    for width in range(36, 90):
        listing, printed = table(*headers), io.StringIO()
        for layer in layers:
            listing.add_row(*((layer, "tuned") if len(headers) == 2 else ("7", layer, "llvm")))
        Console(file=printed, width=width).print(listing)

        assert labels(printed.getvalue()) == layers, printed.getvalue()
