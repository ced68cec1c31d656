"""Finds TVM's messages in a stream of cleaned text, in time that is linear in its length."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import chain, pairwise
from typing import NamedTuple

_REACH = 4096
"""How much text is read after a phrase of `_LANDMARKS`. A key has a few hundred bytes."""


class Form(Enum):
    WARNING = auto()
    DEBUG = auto()
    TASK = auto()
    FRAGMENT = auto()
    """A workload without the words that TVM puts before it."""
    SUMMARY = auto()
    METASCHEDULE = auto()
    AUTO_SCHEDULER = auto()
    LOG = auto()
    NHWC_ON_X86 = auto()
    NO_TEMPLATE = auto()


class Message(NamedTuple):
    line: int
    form: Form
    target: str | None = None
    """The text between `target=` and the workload."""
    workload: str | None = None
    """The text after the workload's opening bracket; None if the message ends before it."""


def _wrapped(phrase: str) -> str:
    """A pattern for the phrase with a line break anywhere, or any spacing."""
    return r"\s{0,200}+".join(map(re.escape, phrase.replace(" ", "")))


_LANDMARKS: list[tuple[str, Form | str]] = [
    (_wrapped("Cannot find config for"), Form.WARNING),
    (_wrapped("Config for") + rf"(?=\s{{0,200}}+{_wrapped('target=')})", Form.WARNING),
    (_wrapped("Cannot find tuning records"), Form.DEBUG),
    (_wrapped("Task(func_name="), Form.TASK),
    (_wrapped("One or more operators have not been tuned"), Form.SUMMARY),
    (_wrapped("Tuning record is not found for primfunc"), Form.METASCHEDULE),
    (_wrapped("Cannot find workload:"), Form.METASCHEDULE),
    (_wrapped("Cannot find tuned schedules for"), Form.AUTO_SCHEDULER),
    (_wrapped("{'i':[["), Form.AUTO_SCHEDULER),
    (r"\{'i(?:nput)?': ?\['", Form.LOG),
    (_wrapped("NHWC layout is not optimized for x86"), Form.NHWC_ON_X86),
    (_wrapped("is not optimized for"), Form.NO_TEMPLATE),
    (_wrapped("target="), "target"),
    (_wrapped("workload=("), "workload"),
    (_wrapped("key=("), "workload"),
    (r"\((?='?\w{1,80}+\.\w{1,20}+'?,\s{0,200}+\('?TENSOR)", "workload"),
]
# The group that tells the landmarks apart comes last, so that `re` can skip to their first letters.
_LANDMARK = re.compile("|".join(f"{pattern}()" for pattern, _ in _LANDMARKS))


def _sections(blocks: Iterable[str]) -> Iterator[tuple[int, Form | str, str]]:
    """Each landmark, with its line and the text up to the next one."""
    text, line = "", 1
    for block in chain(blocks, [None]):
        text += block or ""
        settled = len(text) if block is None else max(0, len(text) - 2 * _REACH)
        counted = 0
        for mark, following in pairwise(chain(_LANDMARK.finditer(text), [None])):
            if mark is None or mark.start() >= settled:
                break
            line += text.count("\n", counted, mark.start())
            counted = mark.start()
            settled = max(settled, mark.end())
            end = min(mark.end() + _REACH, following.start() if following else len(text))
            yield line, _LANDMARKS[(mark.lastindex or 0) - 1][1], text[mark.end() : end]
        line += text.count("\n", counted, settled)
        text = text[settled:]


def find_messages(blocks: Iterable[str]) -> Iterator[Message]:
    begun: Message | None = None
    for line, landmark, text in _sections(blocks):
        if landmark == "workload":
            yield (begun or Message(line, Form.FRAGMENT))._replace(workload=text)
            begun = None
        elif landmark == "target" and begun and begun.target is None:
            begun = begun._replace(target=text)
        elif landmark == "target" and begun and (begun.target or "").rstrip().endswith("-"):
            # `-target=` is also the old name of an option inside the target.
            begun = begun._replace(target=f"{begun.target}target={text}"[: _REACH - 1])
        else:
            if begun:
                yield begun
            begun = None
            if isinstance(landmark, str):
                begun = Message(line, Form.FRAGMENT, text)
            elif landmark in (Form.WARNING, Form.DEBUG, Form.TASK):
                begun = Message(line, landmark)
            else:
                yield Message(line, landmark)
        if begun and len(text) == _REACH:
            yield begun
            begun = None
    if begun:
        yield begun
