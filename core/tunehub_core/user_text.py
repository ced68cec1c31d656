"""Reads what a user pastes or saves: build output, layers on lines of their own, or both."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tunehub_core import limits
from tunehub_core.blocks import text_blocks
from tunehub_core.build_output import Reading, Remark, advice
from tunehub_core.build_output.cleaning import plain_line_ends
from tunehub_core.build_output.reader import MOST_REMARKS, read_blocks
from tunehub_core.errors import InputError
from tunehub_core.layers import nearest_operator, parse_layer
from tunehub_core.operators import Operator
from tunehub_core.targets import Target

_LAYER_CHARACTERS = 300
_MOST_LINES = 5 * limits.WORKLOADS_PER_JOB
_MISTAKES_NAMED = 3

# What may stand before a layer: a byte-order mark, a bullet, a number in a list, or a quote.
_MARGIN = r"[^\w\n#/]{0,40}+(?:\d{1,4}[.)][^\w\n#/]{1,40}+)?"
_SHAPE = r"\d{1,18}+\s?[xX*\u00d7\udcd7]\s?\d"
_SHAPED_LINE = re.compile(rf"\n{_MARGIN}([A-Za-z]\w{{0,40}}+[^\w\n]{{1,40}}+{_SHAPE}.*)")
_WORDED_LINE = re.compile(rf"\n{_MARGIN}(\w.*)")
_TWO_SHAPES = re.compile(rf"\w+:\s*{_SHAPE}[\dx]*,\s*{_SHAPE}[\dx]*(?:,|$)")
_START = re.compile(rf"(\w{{1,40}}+)(?:\s*:|\W+{_SHAPE})")
_COMMENT = re.compile(r"#|//")
_NEXT_LAYER = re.compile(r"""[\s,;"'`](?=[A-Za-z]\w{0,40}+:)""")


@dataclass
class UserText(Reading):
    layers: list[tuple[int, Operator]] = field(default_factory=list)
    """Each with its line."""


def _layers_on(line: str) -> list[str]:
    """Without a comment, or what a spreadsheet or a chat puts around each."""
    # Windows-1252 and UTF-16 both have the multiplication sign at D7.
    text = unicodedata.normalize("NFKC", _COMMENT.split(line, 1)[0].replace("\udcd7", "x"))
    text = text.replace("\udca0", " ").encode(errors="replace").decode()
    return [part.strip(" \t\v,;\"'`\\\u200b\u201c\u201d") for part in _NEXT_LAYER.split(text)]


def _is_meant_as_layer(text: str) -> bool:
    """A build may well print `input: 1x3x224x224`."""
    start = _START.match(text)
    return bool((start and nearest_operator(start[1])) or _TWO_SHAPES.match(text))


class _Lines:
    """Notes the lines that may be layers, while the text passes on to the reader of warnings."""

    def __init__(self) -> None:
        self.shaped: dict[str, int] = {}
        """The first line of each text that has a word and then a shape."""
        self.others: dict[str, int] = {}
        """The first few lines that are not like that, and not blank or a comment."""

    def watch(self, blocks: Iterable[str]) -> Iterator[str]:
        lines_before = 0
        for block in blocks:
            text = "\n" + plain_line_ends(block)
            self._note(text, lines_before, _SHAPED_LINE, self.shaped, _MOST_LINES)
            self._note(text, lines_before, _WORDED_LINE, self.others, _MISTAKES_NAMED)
            lines_before += text.count("\n") - 1
            yield block

    def _note(
        self, text: str, line: int, pattern: re.Pattern[str], noted: dict[str, int], most: int
    ) -> None:
        counted = 0
        for match in pattern.finditer(text):
            if len(noted) > most:
                return
            line += text.count("\n", counted, match.start() + 1)
            counted = match.start() + 1
            if (found := match[1][: 10 * _LAYER_CHARACTERS]) not in self.shaped:
                noted.setdefault(found, line)


def _parse(lines: Iterable[tuple[int, str]]) -> tuple[list[tuple[int, Operator]], list[Remark]]:
    layers: dict[str, tuple[int, Operator]] = {}
    mistakes = []
    for line, text in lines:
        try:
            if len(text) > _LAYER_CHARACTERS:
                raise InputError("It is too long to be a layer. Give one layer on each line.")
            operator = parse_layer(text)
            layers.setdefault(operator.label, (line, operator))
        except InputError as error:
            mistakes.append(Remark(line=line, message=f"Line {line}: {error}"))
    return list(layers.values()), mistakes


def read_user_text(source: str | Iterable[bytes], target: Target | None = None) -> UserText:
    """Like `read_build_output`, with the layers too.

    Among TVM's messages, a mistyped layer is a remark, since the build may have printed it. A text
    with no such message is a list of layers, and any other line in it is an InputError.
    """
    lines = _Lines()
    reading = read_blocks(lines.watch(text_blocks(source)), target)
    is_output = reading.findings or reading.remarks != [Remark(message=advice.NOTHING)]
    noted = lines.shaped if is_output else lines.shaped | lines.others
    texts = sorted(
        ((line, part) for text, line in noted.items() for part in _layers_on(text) if part),
        key=lambda pair: pair[0],
    )
    meant = [(line, text) for line, text in texts if _is_meant_as_layer(text)]
    layers, mistakes = _parse(texts if meant and not is_output else meant)
    if is_output:
        mistakes = [Remark(line=m.line, message=f"{m.message} It is left out.") for m in mistakes]
    if len(lines.shaped) > _MOST_LINES:
        too_many = advice.TOO_MANY.format(what="lines with a shape", limit=_MOST_LINES)
        mistakes.insert(0, Remark(message=too_many))
    if is_output or not meant:
        return UserText(reading.findings, mistakes[:MOST_REMARKS] + reading.remarks, layers)
    if mistakes:
        named = [mistake.message for mistake in mistakes[:_MISTAKES_NAMED]]
        more = ["More lines are wrong."] * (len(mistakes) > _MISTAKES_NAMED)
        raise InputError("\n".join([*named, *more, "Mend the line, or put # before it."]))
    return UserText(layers=layers)
