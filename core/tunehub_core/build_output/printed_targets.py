"""Recovers a target string from the text that stands between `target=` and the workload."""

import re

from tunehub_core.errors import InputError
from tunehub_core.targets import parse_target

_WORD = re.compile(r"[\w=,+./\-]+(?:(?<==)'[\w,+.\-]*')?")
_CONTINUATION = re.compile(r"[a-z0-9_=,+./\-]+")
_LONGEST_WORD = 30
_MOST_WORDS = 60


def _is_target(*words: str) -> bool:
    try:
        parse_target(" ".join(words))
    except InputError:
        return False
    return True


def _words(text: str, wrapped: bool) -> list[str]:
    """The pieces of the target, up to where other output begins."""
    words: list[str] = []
    for line in text.lstrip(" \t\n\v'").splitlines():
        for place, piece in enumerate(line.strip(" \t|").split()):
            match = _WORD.match(piece)
            goes_on = wrapped and _CONTINUATION.fullmatch(piece) and (not place or text[-1] == ",")
            if not match or (words and not piece.startswith("-") and not goes_on):
                return words
            words.append(match[0])
            if match[0] != piece:
                return words
    return words


def _join(text: str, wrapped: bool) -> str:
    joined: list[str] = []
    for word in _words(text, wrapped):
        if joined and (not word.startswith("-") or joined[-1] == "-"):
            joined[-1] += word
        else:
            joined.append(word)
    if not joined:
        return ""
    joined[-1] = joined[-1].rstrip(",")
    if len(joined) > _MOST_WORDS:
        return " ".join(joined)
    words = joined[:1]
    for word in joined[1:]:
        # A line may have been wrapped at a hyphen, as in `-mcpu=core` and `-avx2`.
        if (
            len(words) > 1
            and not _is_target(words[0], word)
            and f"{words[-1]} {word}" not in text
            and _is_target(words[0], words[-1] + word)
        ):
            words[-1] += word
        elif word.strip("-"):
            words.append(word)
    return " ".join(words)


def mend_target(text: str, workload: str) -> str:
    """The target on one line. A break may stand for a space, or fall inside a word."""
    text = text.rstrip(" \t\n\v|")
    joined = _join(text, wrapped=True)
    if text.endswith(",") or len(workload.splitlines()) > 1:
        return joined
    # The workload fits on a line. So what follows a much shorter line is other output.
    if len(text.partition("\n")[0]) + _LONGEST_WORD > len(workload) and _is_target(joined):
        return joined
    return _join(text, wrapped=False)


def safe_in_a_log(printed: str) -> bool:
    """Whether the TVM that printed this can be trusted to load it, and to match it in a build."""
    unsigned_feature = re.search(r"-mattr=(?:\S*,)?'?\w", printed)
    return "tracing" not in printed and "cl-opt" not in printed and not unsigned_feature
