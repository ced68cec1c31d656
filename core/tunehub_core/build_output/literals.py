"""Parses a printed workload, a nested Python tuple, without evaluating anything.

Only brackets and commas give the structure, because pasting often changes or drops quotes.
"""

import re
from typing import Any

_MOST_DEPTH = 6
_MOST_ITEMS = 400

_PUNCTUATION = re.compile(r"([(),])")
_INTEGER = re.compile(r"(-?\d{1,18})L?")
_FLOAT = re.compile(r"-?\d{1,18}(?:\.\d{1,20}(?:e[+-]?\d\d?)?|e[+-]\d\d?)")
# Two numbers side by side are not one number that was wrapped: something else got in between.
_TWO_NUMBERS = re.compile(r"\d++[ \t]++\d")
_CONSTANTS = {"None": None, "True": True, "False": False}


def _balanced(depth: int) -> str:
    return r"[^()]*+" if depth == 0 else rf"(?:[^()]++|\({_balanced(depth - 1)}\))*+"


_BODY = re.compile(rf"{_balanced(_MOST_DEPTH)}(?=\))")


def tuple_body(text: str) -> str | None:
    """What precedes the bracket that closes a tuple, given the text after the opening one."""
    match = _BODY.match(text)
    return match[0] if match and match[0].count(",") < _MOST_ITEMS else None


def _atom(text: str) -> Any:
    text = "".join(line.strip(" \t|") for line in text.splitlines())
    if _TWO_NUMBERS.match(text):
        return text
    text = "".join(text.split())
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if number := _INTEGER.fullmatch(text):
        return int(number[1])
    if _FLOAT.fullmatch(text):
        return float(text)
    # A question mark is a dynamic size when alone, and otherwise a quote that an encoding lacked.
    return "?" if text.strip("'") == "?" else re.sub(r"^u'", "", text).strip("'?*")


def parse_tuple(body: str) -> list[Any]:
    """The tuple as nested lists. `body` comes from `tuple_body`, so its brackets are balanced."""
    stack: list[list[Any]] = [[]]
    calls = [False]
    parts = _PUNCTUATION.split(body)
    for text, mark in zip(parts[::2], [*parts[1::2], ","], strict=True):
        filled = bool(text.strip(" \t\n\v|"))
        if filled:
            stack[-1].append(_atom(text))
        if mark == "(":
            stack.append([])
            calls.append(filled)
        elif mark == ")":
            items = stack.pop()
            # A call such as `T.Any()` is a symbolic size, and its name stands for it.
            if not calls.pop():
                stack[-1].append(items)
    return stack[0]
