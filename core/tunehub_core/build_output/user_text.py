"""Reads what a user pastes or saves: build output, layers, or both."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tunehub_core import limits
from tunehub_core.build_output import Finding, Reading, Remark, advice, layer_lines
from tunehub_core.build_output.blocks import BLOCK, text_blocks
from tunehub_core.build_output.cleaning import plain_line_ends
from tunehub_core.build_output.reader import MOST_REMARKS, read_blocks
from tunehub_core.errors import InputError
from tunehub_core.operators import Operator
from tunehub_core.operators.layers import LAYER_CHARACTERS, parse_layer
from tunehub_core.targets import Target

_MOST_LAYERS = 5 * limits.WORKLOADS_PER_JOB
_MOST_OTHER_LINES = 100
_MOST_WRAPS = 20
_MISTAKES_NAMED = 3

_WORD = re.compile(r"\w", re.ASCII)
_OPEN_END = re.compile(r"\w,")
_OUR_OWN_OUTPUT = re.compile(r"These operators fell back:|Operator  +(?:Status|Target) ")
# How our lists and tables name a workload that no layer stands for.
_KEY = re.compile(r"\s*\['[\w./]+', ")
_TEMPLATE = re.compile(r"\w+\.\w+:")


@dataclass
class UserText(Reading):
    layers: list[tuple[int, Operator]] = field(default_factory=list)
    """Each with its line."""


class _Lines:
    """Notes the layers, while the text passes on to the reader of warnings."""

    def __init__(self) -> None:
        self.layers: dict[str, int] = {}
        """The text of each, well formed or not, with its first line."""
        self.others: dict[str, int] = {}
        """The first lines that have words, and no layer."""
        self.is_ours = False
        self._number = 0
        # A line with a layer waits here, as the layer may go on in the next.
        self._held, self._held_number = "", 0

    def watch(self, blocks: Iterable[str]) -> Iterator[str]:
        rest = ""
        for block in blocks:
            self.is_ours = self.is_ours or _OUR_OWN_OUTPUT.search(block) is not None
            *lines, rest = (rest + plain_line_ends(block)).split("\n")
            for line in lines:
                self._take(line)
                self._number += 1
            if len(rest) > BLOCK:
                self._take(rest)
                rest = ""
            yield block
        self._take(rest)
        self._release()

    def _take(self, line: str) -> None:
        if len(self.layers) > _MOST_LAYERS or not _WORD.search(line):
            return
        line = layer_lines.plain(line)
        may_go_on = self._held and self._number < self._held_number + _MOST_WRAPS
        if may_go_on and (joined := layer_lines.continued(self._held, line)):
            self._held = joined
            return
        if self.is_ours and _KEY.match(line):
            self.layers.setdefault(line.strip()[:LAYER_CHARACTERS], self._number + 1)
        elif layer_lines.has_layer(line):
            self._release()
            self._held, self._held_number = line, self._number + 1
        elif _WORD.search(line):
            # After a comma, other output may come between a layer and its options.
            if not _OPEN_END.fullmatch(self._held[-2:]):
                self._release()
            if len(self.others) <= _MOST_OTHER_LINES:
                self.others.setdefault(line.strip()[:LAYER_CHARACTERS], self._number + 1)

    def _release(self) -> None:
        for text in layer_lines.layers_on(self._held) if self._held else ():
            self.layers.setdefault(text[: LAYER_CHARACTERS + 1], self._held_number)
        self._held = ""


def _remark(line: int, message: object) -> Remark:
    return Remark(line=line, message=f"Line {line}: {message}")


def _parse(texts: dict[str, int]) -> tuple[list[tuple[int, Operator]], list[Remark], list[Remark]]:
    """The layers, the mistakes, and the workloads that our own output names as no layer."""
    layers: dict[str, tuple[int, Operator]] = {}
    mistakes, unreadable = [], []
    for text, line in sorted(texts.items(), key=lambda item: item[1]):
        if _KEY.match(text):
            unreadable.append(_remark(line, "This workload cannot be tuned, and is left out."))
        elif template := _TEMPLATE.match(text):
            unreadable.append(_remark(line, advice.ONLY_A_TEMPLATE.format(name=template[0][:-1])))
        else:
            try:
                operator = parse_layer(text)
                layers.setdefault(operator.label, (line, operator))
            except InputError as error:
                mistakes.append(_remark(line, error))
    return list(layers.values()), mistakes, unreadable


def _refuse_option_columns(lines: _Lines) -> None:
    """A build prints options everywhere, so only a line just above a layer counts as a header."""
    starts = set(lines.layers.values())
    for text, line in lines.others.items():
        if (
            "=" not in text
            and starts & {line + 1, line + 2}
            and (option := layer_lines.option_column(text))
        ):
            raise InputError(_remark(line, advice.OPTION_COLUMN.format(option=option)).message)


def _read_list(lines: _Lines) -> UserText:
    """Titles and headers may stand above the first layer."""
    meant = {text: n for text, n in lines.others.items() if layer_lines.is_meant_as_layer(text)}
    layers, mistakes, remarks = _parse(lines.layers | meant)
    first = min(lines.layers.values())
    for text, line in lines.others.items():
        if option := layer_lines.option_column(text):
            mistakes.insert(0, _remark(line, advice.OPTION_COLUMN.format(option=option)))
        elif line > first or _KEY.match(text):
            remarks.append(_remark(line, f"{text[:60]!r} is not a layer, and is left out."))
    if mistakes:
        named = [mistake.message for mistake in mistakes[:_MISTAKES_NAMED]]
        more = ["More lines are wrong."] * (len(mistakes) > _MISTAKES_NAMED)
        raise InputError("\n".join([*named, *more, "Mend the line, or put # before it."]))
    if len(lines.others) > _MOST_OTHER_LINES:
        remarks.insert(0, Remark(message="Many lines are not layers, and are left out."))
    return UserText(remarks=remarks[:MOST_REMARKS], layers=layers)


def refuse_too_many(findings: list[Finding], layers: Iterable[Operator]) -> None:
    """Before anything is done with them. The server counts again, once it knows their targets."""
    named = {(f.operator.label if f.operator else repr(f.key), f.target) for f in findings}
    typed = {layer.label for layer in layers} - {label for label, _ in named}
    if len(named) + len(typed) > limits.WORKLOADS_PER_JOB:
        raise InputError(
            f"The input has more than {limits.WORKLOADS_PER_JOB} workloads, which is the limit for "
            "a job. Split it into several jobs."
        )


def read_user_text(source: str | Iterable[bytes], target: Target | None = None) -> UserText:
    """Like `read_build_output`, with the layers too.

    Among TVM's messages or our own, a mistyped layer is a remark, since the build may have printed
    it. Any other text with a layer is a list of layers, and a mistyped one is an InputError.
    """
    lines = _Lines()
    reading = read_blocks(lines.watch(text_blocks(source)), target)
    said = [remark for remark in reading.remarks if remark.message != advice.NOTHING]
    if not lines.layers:
        text = UserText(reading.findings, reading.remarks)
    elif reading.findings or said or lines.is_ours:
        layers, mistakes, unreadable = _parse(lines.layers)
        _refuse_option_columns(lines)
        left_out = [Remark(line=m.line, message=f"{m.message} It is left out.") for m in mistakes]
        text = UserText(reading.findings, (left_out + unreadable)[:MOST_REMARKS] + said, layers)
    else:
        text = _read_list(lines)
    if len(lines.layers) > _MOST_LAYERS:
        too_many = advice.TOO_MANY.format(what="layers", limit=_MOST_LAYERS)
        text.remarks.insert(0, Remark(message=too_many))
    refuse_too_many(text.findings, (layer for _, layer in text.layers))
    return text
