"""Finds the layers in lines of text: lists, tables, and what TuneHub or a build has printed.

A layer ends only where it plainly does. Whatever else follows it is kept with it, so that
`parse_layer` refuses it and nothing is dropped in silence.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial

from tunehub_core.build_output.cleaning import TERMINAL_CODE, unescaped
from tunehub_core.operators import REGISTRY

_pattern = partial(re.compile, flags=re.IGNORECASE | re.ASCII)

_OPERATOR = rf"(?:{'|'.join(REGISTRY)})\b"
_NEARLY_OPERATOR = rf"(?:{_OPERATOR}|(?:conv\d?|matmul)\b)"
_FIELDS = {name for kind in REGISTRY.values() for name in kind.model_fields}
_OPTION = rf"(?:{'|'.join(sorted(_FIELDS - {'op', 'input', 'weight'}))})"
_NAME = r"[a-z][\w.]{0,80}+"
_SHAPE = r"-?\d{1,30}+(?:(?:[x*]| {1,9}[x*] {1,9})-?\d{1,30}+){1,9}+"
_GAP = r"""[\s,;|"'`]{1,200}+"""
_SETTING = rf"\w{{1,40}}+ {{0,9}}= {{0,9}}(?:{_SHAPE}|-?[a-z\d]{{1,40}}+)"

_START = _pattern(
    rf"(?<![^\W_])(?<!\w[._])(?:{_NAME} *+: *+(?={_SHAPE} *+, *+{_SHAPE})"
    rf"|{_NAME}:(?=\d++[x,]\d++[x,]\d)"
    rf"|{_NEARLY_OPERATOR} *+:\W{{0,9}}(?=\d++ ?[x*,] ?\d)"
    rf"""|{_OPERATOR}(?: ?[(\[]++|[\s,;|"=-]++)(?=(?:\d++(?:x|[^\w.]{{1,200}}+)){{3}}\d)"""
    rf"|(?<!:){_OPERATOR}:(?! ++\S|{_NAME}:))"
)
# Every match of _START has this in it. Most lines of a build do not, and it is far quicker to find.
_HINT = re.compile(rf"conv|matmul|{'|'.join(REGISTRY)}|: *+-?\d++ *+[x*,]")
_LAYER = _pattern(
    rf"""({_NAME})(?: *:\s*|[ "]*[\t,;|][\s"]*)({_SHAPE}){_GAP}({_SHAPE})((?:{_GAP}{_SETTING})*+)"""
)
_SETTINGS = _pattern(_SETTING)
# What may follow a layer: punctuation, another column, a reason, or a word.
_END = _pattern(r"""\W*$|_+\W*$|[, ]*[\t;|"'`]|,* {2}|:\s|\*\*|,,| - | \(\D|\.? (?!x\d)[a-z]""")
_REASON = _pattern(r"(?: \(line \d+\))?:\s")
_STRAY_OPTION = _pattern(rf"\b({_OPTION})s?\W+\w|\b(nhwc|ndhwc|nwc|u?int\d+|float16|float64)\b")

_COMMENT = re.compile(r"#(?!\d)|(?<!:)//")
_INVISIBLE = dict.fromkeys("\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff")
_PLAIN = str.maketrans(
    _INVISIBLE
    | dict.fromkeys("\u2018\u2019\u201c\u201d", '"')
    | dict.fromkeys("\u2502\u2503\v", "|")
    | dict.fromkeys("\u2013\u2014", "-")
    | {"\u00d7": "x"}
)

_MARGIN = r"(?:\[[^][]{1,60}\]|[\d:.TZ-]{8,40}+ |[\w.-]{1,60}+ ++\||#[\d .]++|\W)*?"
_AFTER_COMMA = _pattern(rf"{_MARGIN}(?={_SHAPE}|{_SETTING})")
_GOES_ON = _pattern(rf"{_MARGIN}(?=,\s*\w+ *=|,\s*{_SHAPE}|{_OPTION} *=|\d*x\d|\d+,\w+=)")
# Our own tables fold a layer that is wider than its column. This is the column after it.
_OUR_COLUMN = re.compile(
    r"  (?:queued|tuning|tuned|fallback|skipped|failed|cancelled|llvm|cuda|rocm|opencl|the)\b"
)
_FOLDED = _pattern(r"(?<!\S)[\w,=]++(?=  | ?$)")

_MEANT_AS_LAYER = _pattern(
    rf"^\W*+(?:{_NEARLY_OPERATOR}\W++\d|{_NAME}:\d|{_OPTION} *=)|{_SHAPE}\W++{_SHAPE}"
)
_OPTION_COLUMN = _pattern(rf"^(?=.*(?:[\t,;|]|\S  +\S)).*?(?<![a-z])({_OPTION}|pad)s?(?![a-z])")


def plain(line: str) -> str:
    """Without a comment, colours, or the characters that an editor puts for plain ones."""
    line = unescaped(line).encode(errors="replace").decode()  # JSON can spell half a character.
    if not line.isascii() or "\v" in line:
        line = unicodedata.normalize("NFKC", line).translate(_PLAIN)
    return _COMMENT.split(TERMINAL_CODE.sub("", line), 1)[0].rstrip()


def has_layer(line: str) -> bool:
    return bool(_HINT.search(line.lower()) and _START.search(line))


def _unfolded(line: str, following: str) -> str | None:
    start, column = _START.search(line), _OUR_COLUMN.search(line)
    if not (start and column) or line[column.start() - 1] == " ":
        return None
    part = _FOLDED.match(following, start.start())
    return part and line[: column.start()] + part[0] + line[column.start() :]


def continued(line: str, following: str) -> str | None:
    """The two lines as one, if a layer of the first goes on in the second."""
    if _OUR_COLUMN.search(line):
        return _unfolded(line, following)
    margin = (_AFTER_COMMA if line.endswith((",", ":")) else _GOES_ON).match(following)
    return margin and f"{line} {following[margin.end() :]}"


def _has_stray_option(layer: str, rest: str) -> bool:
    return any((m[1] or m[2]).lower() not in layer.lower() for m in _STRAY_OPTION.finditer(rest))


def layers_on(line: str) -> Iterator[str]:
    """Each as `parse_layer` takes it, or as it stands if it is malformed."""
    start = _START.search(line)
    while start:
        following = _START.search(line, start.end())
        text = line[start.start() : following.start() if following else None]
        start = following
        if found := _LAYER.match(text):
            name, data, weight, settings = found.groups()
            layer = ",".join([f"{name}:{data}", weight, *_SETTINGS.findall(settings)])
            rest = text[found.end() :]
            if _REASON.match(rest):
                text, start = layer, None
            elif _END.match(rest) and not _has_stray_option(layer, rest):
                text = layer
        yield text.strip(" \t,;|\"'`")


def is_meant_as_layer(line: str) -> bool:
    """For a line of a list in which none was found: a mistake, and not a title."""
    return _MEANT_AS_LAYER.search(line) is not None


def option_column(line: str) -> str | None:
    """The option that a table's header names, if any."""
    found = _OPTION_COLUMN.search(line)
    return found and found[1].lower()
