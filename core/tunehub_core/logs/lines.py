"""Cuts a log in any encoding into lines, and into pieces that fit a request."""

import codecs
import re
from collections.abc import Iterable, Iterator

from tunehub_core.build_output.blocks import text_blocks

LONGEST_LINE = 2**17
"""A failed trial's line holds a traceback. A good one has under 2,000 characters."""
# Bytes that were not UTF-8, byte-order marks, zero-width spaces, and DOS's end of file.
_BLANK = re.compile(r"\\x[89a-f][0-9a-f]|[\ufeff\u200b\x1a]")
_LINE_END = re.compile(r"\r{0,2}\n|\r")  # Line ends that were converted twice have two returns.


def log_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Without their ends. A line that is too long is cut to one character over the limit."""
    rest = ""
    for block in text_blocks(chunks):
        text = _BLANK.sub(" ", rest + block)
        *lines, rest = (line[: LONGEST_LINE + 1] for line in _LINE_END.split(text))
        yield from lines
    if rest.strip():
        yield rest


def pieces(chunks: Iterable[bytes], size: int) -> Iterator[tuple[int, bytes]]:
    """Logs of whole lines and about `size` bytes, each with the number of lines before it."""
    # With a byte-order mark in front, a damaged first line cannot look like an archive's header.
    before, piece = 0, bytearray(codecs.BOM_UTF8)
    for number, line in enumerate(log_lines(chunks)):
        if len(piece) >= size:
            yield before, bytes(piece)
            before, piece = number, bytearray(codecs.BOM_UTF8)
        piece += line.encode() + b"\n"
    yield before, bytes(piece)
