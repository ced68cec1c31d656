"""Cuts text into blocks of a bounded size, so that any amount of it is read in flat memory."""

import codecs
from collections.abc import Iterable, Iterator

from tunehub_core.errors import InputError

BLOCK = 2**17

_LINE_ENDS = ("\r\r\n", "\r\n")
_NOT_TEXT = {
    ("\x1f\\x8b", r"\xfd7zXZ", r"(\xb5/\xfd", "BZh9"): "compressed. Unpack it first",
    ("PK\x03\x04",): "a zip archive or an office document. Save the output as plain text",
    (r"\x89PNG", r"\xff\xd8", "%PDF-"): "a picture or a PDF. Copy the output as plain text",
}


def _end_of_block(text: str) -> int:
    """Where to cut so that no line, or failing that no escape sequence, is split."""
    for separator in "\n\r ":
        if (at := text.rfind(separator, BLOCK // 2, BLOCK)) >= 0:
            return at + next((len(end) for end in _LINE_ENDS if text.startswith(end, at)), 1)
    return BLOCK


def text_blocks(source: str | Iterable[bytes]) -> Iterator[str]:
    """The blocks do not depend on how the source is chunked. InputError if it is not text.

    This is where users' files are decoded. A byte that is not UTF-8 is spelt out, as in `\\xd7`.
    """
    chunks = [source.encode(errors="replace")] if isinstance(source, str) else source
    small = (chunk[at : at + BLOCK] for chunk in chunks for at in range(0, len(chunk), BLOCK))
    held, at_start = "", True
    for piece in codecs.iterdecode(small, "utf-8", "backslashreplace"):
        # TVM writes only ASCII, which is the same in any encoding but for UTF-16's and -32's zeros.
        held += piece.replace("\0", "")
        for starts, advice in _NOT_TEXT.items():
            if at_start and held.startswith(starts):
                raise InputError(f"The input is {advice}.")
        while len(held) > BLOCK + 1:
            end = _end_of_block(held)
            yield held[:end]
            held, at_start = held[end:], False
    yield held
