"""Cuts a log in any encoding into lines, and into pieces that fit a request."""

import codecs
from collections.abc import Iterable, Iterator

from tunehub_core.blocks import text_blocks

LONGEST_LINE = 2**17
"""A failed trial's line holds a traceback. A good one has under 2,000 characters."""
MARKS = "\ufeff\udcff\udcfe\x1a"
"""Byte-order marks, and DOS's end of file."""


def _split(text: str) -> list[str]:
    # Text that has its line ends converted twice gets two returns.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n").split("\n")


def log_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """Without their ends. A line that is too long is cut to one character over the limit."""
    rest = ""
    for block in text_blocks(chunks):
        text = rest + block
        # Returns at the end of a block may belong to a line end that the next one completes.
        held = "\r\r" if text.endswith("\r\r") else "\r" * text.endswith("\r")
        *lines, rest = _split(text.removesuffix(held))
        yield from (line[: LONGEST_LINE + 1] for line in lines)
        rest = rest[: LONGEST_LINE + 1] + held
    *lines, rest = _split(rest)
    yield from lines
    if rest.strip(MARKS):
        yield rest


def pieces(chunks: Iterable[bytes], size: int) -> Iterator[tuple[int, bytes]]:
    """Logs of whole lines and about `size` bytes, each with the number of lines before it."""
    # The mark keeps the first line of a piece from being taken for the start of an archive.
    before, piece = 0, bytearray(codecs.BOM_UTF8)
    for number, line in enumerate(log_lines(chunks)):
        if len(piece) >= size:
            yield before, bytes(piece)
            before, piece = number, bytearray(codecs.BOM_UTF8)
        piece += line.encode(errors="surrogateescape") + b"\n"
    yield before, bytes(piece)
