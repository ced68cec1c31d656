"""Undoes what terminals, mail, forums, notebooks and CI systems do to text.

What comes out is ASCII, with `'` for every kind of quote. It has one `\\n` for each line end of the
input, so that lines can be counted, and `\\v` for a break that was only spelt out, as in JSON.
"""

import html
import re

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(033|r\\+n|[nrt])|)")
_SPELT = {"033": "\x1b", "t": " "}
_NOTEBOOK_BREAK = re.compile(r'\\n",[ \t]*+\n[ \t]*+"')
TERMINAL_CODE = re.compile(r"(?:\x1b|\^\[|\u241b)(?:\[[0-9;?]{0,40}[A-Za-z]|\(B)")
_TAG = re.compile(
    r"</?(?:(br|p|div|li|tr)|span|code|pre|font|wbr|em|strong|td|[abi])(?:\s[^<>\n]{0,300})?/?>",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&(?:amp;){0,3}(#\d{1,6}|#[xX][0-9a-fA-F]{1,5}|[a-zA-Z]{2,8});")
_PRINTABLE = re.compile(r"=([0-9A-F]{2})|=(?=\n)")
# In Shift JIS, the second byte of a curly quote is a letter.
_FOREIGN = re.compile(r"[^\t-\r -~]++(?:(?<=\x81)[e-h])?")
_FOREIGN_DASH = re.compile(r" [^\t-\r -~]{1,9}+ ?(?=[a-z_-]{2,40}+=)")
_TO_ASCII = str.maketrans(
    {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)}
    | dict.fromkeys("\u2002\u2003\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\xad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", "")
    | dict.fromkeys("\x85\u2028\u2029", "\v")
    | {"\u2026": "...", "\u2502": "|"}
)

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_MARGINS = (
    r"[>#|]",  # mail, comments, tables
    r"//",
    rf"(?:\d{{4}}-\d\d-\d\d[T ])?{_CLOCK}",
    rf"[A-Z][a-z]{{2}} [ \d]\d {_CLOCK} \S{{1,64}} [^\s:]{{1,64}}:",  # syslog
    r"\[[^][\n=(]{1,60}\]:?",
    r"\((?:\w{1,40} )?pid=[^()\n]{1,60}\)",  # Ray
    r"[\w.-]{1,60}+ {1,40}+\| ",  # Docker Compose
    r"(?<=#)\d{1,4} \d{1,6}\.\d{1,3} ",  # BuildKit
    r"\d{1,9}\t",  # cat -n
)
_MARGIN = re.compile(rf"([\n\v])(?:[ \t]*+(?:{'|'.join(_MARGINS)})){{1,12}}+")
_SOURCE_COLUMN = re.compile(r"dispatcher\.py:\d+")  # rich's log handler adds it on the right


def _same_line(text: str) -> str:
    return text.replace("\n", "\v").replace("\r", "\v")


def _unescape(match: re.Match[str]) -> str:
    if code := match[1] or match[2]:
        return _same_line(chr(int(code, 16)))
    return _SPELT.get(match[3], "\v") if match[3] else ""


def _unquote(match: re.Match[str]) -> str:
    return _same_line(chr(int(match[1], 16))) if match[1] else ""


def _to_ascii(match: re.Match[str]) -> str:
    """Within TVM's messages, what is not ASCII once was a quote or a no-break space."""
    return " " if "\xa0" in match[0] else "'"


def unescaped(text: str) -> str:
    return _ESCAPE.sub(_unescape, text)


def plain_line_ends(text: str) -> str:
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    # A lone return redraws a progress bar, unless the file has no other line ends.
    return text.replace("\r", "\v" if "\n" in text.rstrip("\n") else "\n")


def clean(text: str) -> str:
    text = plain_line_ends(text)
    if "=3D" in text or "=3\n" in text:
        text = _PRINTABLE.sub(_unquote, text)
    if "\\" in text:
        text = unescaped(_NOTEBOOK_BREAK.sub("\n", text))
    text = _TAG.sub(lambda tag: "\v" if tag[1] else "", text)
    text = _ENTITY.sub(lambda entity: _same_line(html.unescape(f"&{entity[1]};")), text)
    if "[" in text:
        text = TERMINAL_CODE.sub("", text)
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    text = _FOREIGN.sub(_to_ascii, _FOREIGN_DASH.sub(" -", text))
    text = _MARGIN.sub(r"\1", "\n" + _SOURCE_COLUMN.sub("", text))[1:]
    return text.replace('"', "'").replace("`", "'")
