"""Each kind of damage is mended, or reported; none changes a workload in silence."""

import gzip
import html
import json
import quopri
import textwrap
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunehub_core.build_output import read_build_output
from tunehub_core.build_output.blocks import BLOCK
from tunehub_core.build_output.reader import MOST_FINDINGS, MOST_REMARKS

SAMPLES = Path(__file__).parents[1] / "data" / "build_output"
TEXTS = {
    name: (SAMPLES / f"{name}.txt").read_text()
    for name in ("tiny-rocm-0.19", "flat-tensors-0.6", "graph-tuner", "rewritten-key-only")
}
TEXTS["hyphens"] = TEXTS["graph-tuner"].replace(
    "haswell", "skylake-avx512 -link-params=0 -mattr=+avx2,-fma -mfloat-abi=hard --system-lib"
)
WARNING = TEXTS["graph-tuner"]
each_text = pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def tunable(source):
    findings = read_build_output(source).findings
    return [(f.key, f.target, f.operator, f.printed_target) for f in findings if f.operator]


def hard_wrap(text, width):
    lines = text.splitlines()
    return "\n".join(line[n : n + width] for line in lines for n in range(0, len(line), width))


def soft_wrap(text, width):
    return "\n".join(textwrap.fill(line, width) for line in text.splitlines())


def curly(text):
    return text.replace("('", "(\u2018").replace(" '", " \u2018").replace("'", "\u2019")


def misread(text):
    return text.encode().decode("cp1252")


DAMAGE = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "one line": lambda text: " ".join(text.split()),
    "double spaced": lambda text: text.replace("\n", "\n\n").replace(" ", "  "),
    "no spaces": lambda text: text.replace(", ", ","),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "zero-width spaces": lambda text: text.replace("_", "_\u200b"),
    "full-width": lambda text: text.replace(", ", "\uff0c").replace("(", "\uff08"),
    "curly quotes": curly,
    "double quotes": lambda text: text.replace("'", '"'),
    "lost quotes": lambda text: curly(text).encode("ascii", "replace").decode(),
    "mojibake": lambda text: misread(curly(text).replace(" ", "\xa0")),
    "mojibake twice": lambda text: misread(misread(curly(text))),
    "html": lambda text: html.escape(text).replace(" ", "&nbsp;").replace("\n", "<br/>"),
    "html twice": lambda text: html.escape(html.escape(text)),
    "highlighted": lambda text: text.replace("(1,", '(<span class="n">1</span>,'),
    "markdown": lambda text: "```\n" + text.replace("_", "\\_") + "```",
    "colours": lambda text: text.replace("(1,", "(\x1b[1;36m1\x1b[0m,"),
    "json": lambda text: json.dumps({"stderr": curly(text)}),
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "json lines": lambda text: "\n".join(
        json.dumps({"log": line, "stream": "stderr"}) for line in text.splitlines(True)
    ),
    "notebook": lambda text: json.dumps(hard_wrap(text, 70).splitlines(True), indent=4),
    "repr of bytes": lambda text: repr(curly(text).encode()),
    "mail": lambda text: quopri.encodestring(curly(text).encode()).decode(),
    "padded": lambda text: "\n".join(line.ljust(300) for line in text.splitlines()),
    "interleaved": lambda text: text.replace("\n", "\ndone\n"),
    "python 2": lambda text: text.replace("(1,", "(1L,").replace(" 'f", " u'f"),
}
MARGINS = [
    "> > ",
    "# ",
    "2024-05-01T10:00:00.1234567Z ",
    "[10:07:59] ",
    "worker_1  | ",
    "#12 3.456 ",
    "(build pid=4242) ",
    "May  1 10:00:00 host python[77]: ",
    "    17\t",
]


@each_text
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damage_is_mended(text, damage):
    assert tunable(damage(text)) == tunable(text) != []


@each_text
@pytest.mark.parametrize("margin", MARGINS)
def test_a_margin_on_wrapped_lines(text, margin):
    for width in (41, 72, 1000):
        assert tunable(textwrap.indent(hard_wrap(text, width), margin)) == tunable(text)


@each_text
@pytest.mark.parametrize("wrap", [hard_wrap, soft_wrap])
def test_wrapping_at_any_width(text, wrap):
    expected = tunable(text)
    assert [width for width in range(20, 200) if tunable(wrap(text, width)) != expected] == []


@each_text
@pytest.mark.parametrize(
    "encoding",
    [
        "utf-8-sig",
        "utf-16",
        "utf-16-le",
        "utf-16-be",
        "utf-32",
        "utf-32-be",
        "cp1252",
        "mac-roman",
        "gbk",
        "shift-jis",
    ],
)
def test_encodings(text, encoding):
    assert tunable([curly(text).encode(encoding)]) == tunable(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "cp1252"])
def test_a_word_processors_dashes_and_spaces_in_any_encoding(encoding):
    for text in (WARNING.replace(" -", " \u2013"), WARNING.replace(" ", "\xa0")):
        assert tunable([text.encode(encoding)]) == tunable(misread(text)) == tunable(WARNING)


def test_utf16_appended_to_utf8():
    assert tunable([b"Building\n" * 999, WARNING.encode("utf-16")]) == tunable(WARNING)


def test_a_compressed_file_is_named():
    (remark,) = read_build_output([gzip.compress(WARNING.encode())]).remarks
    assert "compressed" in remark.message


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_messages_and_line_numbers_survive_block_boundaries(end):
    text = TEXTS["rewritten-key-only"]
    for shift in range(0, 400, 23):
        lines = (BLOCK - shift) // (9 + len(end))
        noise = "compiling\n" * lines
        (finding,) = read_build_output((noise + text + noise).replace("\n", end)).findings
        assert (finding.line, finding.target) == (lines + 1, tunable(text)[0][1])


def test_a_line_cut_anywhere_is_reported_and_the_next_is_read():
    first = TEXTS["flat-tensors-0.6"].splitlines()[0]
    for cut in range(first.index(" target="), first.index(". A fallback")):
        text = f"Building\n{first[:cut]}\n{WARNING}"
        assert tunable(text) == tunable(WARNING)
        assert any("line 2 " in remark.message for remark in read_build_output(text).remarks)


@pytest.mark.parametrize("size", ["4...0", "4\u20260", "4 17 00", "4\ufffd0", "4\nLinking\n00"])
def test_a_garbled_size_is_not_guessed(size):
    (finding,) = read_build_output(WARNING.replace("400", size)).findings
    assert finding.operator is None
    assert "damaged" in finding.reason


def test_text_is_never_evaluated(tmp_path):
    call = f"__import__('os').mkdir('{tmp_path}/made')"
    (finding,) = read_build_output(WARNING.replace("400", call)).findings
    assert finding.operator is None
    assert not list(tmp_path.iterdir())


def test_other_programs_keys_and_targets_are_ignored():
    noise = "cargo build --target=wasm32\ncache key=('a', 1)\nsorted(x, key=(lambda\n"
    reading = read_build_output(noise + WARNING + noise)
    assert [finding.line for finding in reading.findings] == [4]
    assert not any("cut off" in remark.message for remark in reading.remarks)


def test_findings_and_remarks_are_capped():
    distinct = "".join(WARNING.replace("400", str(n + 1)) for n in range(MOST_FINDINGS + 1))
    reading = read_build_output("Cannot find config for\n" * 10 * MOST_REMARKS + distinct)
    assert len(reading.findings) == MOST_FINDINGS
    assert len(reading.remarks) < MOST_REMARKS + 5
    assert sum("left out" in remark.message for remark in reading.remarks) == 2


@pytest.mark.parametrize("unit", [WARNING, "x", " ", "(", "\\", "> ", "workload=(" + "(" * 90])
def test_memory_is_flat(unit):
    chunk = (unit * (2**16 // len(unit))).encode()

    def peak(chunks):
        tracemalloc.start()
        try:
            read_build_output(chunk for _ in range(chunks))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(32) < 1.5 * peak(8)


PIECES = st.sampled_from(
    [
        *"(),'\n\\ =-?\ud800\0",
        *("", "()", "0", "-1", "1.5", "1e99", "9" * 30, "None", "True", "'TENSOR'", "(1, 1)"),
        *("target=", "key=(", "&#0;", "&#999999;", "\\ud800", "=3D", "'NCHW'", "'SAME'"),
    ]
)


@seeded
@given(
    st.sampled_from(list(TEXTS.values())),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 12), PIECES), max_size=4),
)
def test_no_edit_makes_the_reader_raise(text, edits):
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length :]
    reading = read_build_output(text)
    assert reading.findings or reading.remarks
    for finding in reading.findings:
        assert (finding.operator is None) == bool(finding.reason)
        json.dumps([finding.key, finding.reason], allow_nan=False, ensure_ascii=False).encode()


@seeded
@given(st.lists(st.binary()))
def test_any_bytes_give_a_remark(chunks):
    assert read_build_output(chunks).remarks
