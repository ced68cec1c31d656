"""What the words of a search mean, and what of a library's entry each can match."""

import functools
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from tunehub_core.errors import InputError
from tunehub_core.operators import Kernel, TemplateCall
from tunehub_core.operators.base import Product, spell
from tunehub_core.operators.keys import tensors_of
from tunehub_core.operators.layers import parse_layer
from tunehub_server.store import tasks
from tunehub_server.store.summaries import LibraryRow

_SIZES = re.compile(r"\d+(?:x\d+)*")
# A shorter number in a device's name is a count of threads or a generation, not a model.
_MODEL_DIGITS = 3


class Described(NamedTuple):
    label: str
    shapes: str
    options: frozenset[str]
    """Each as NAME=VALUE, in every spelling, and also those that the label leaves out."""
    words: str


def _spellings(value: object) -> set[str]:
    """A padding of 1x1x1x1 is also typed as 1x1, and as 1."""
    if not isinstance(value, tuple):
        return {str(value).lower()}
    lengths = range(1, len(value) + 1)
    return {spell(value[:n]) for n in lengths if value[:n] * (len(value) // n) == value}


def _by_shape(operator: Product) -> Described:
    fields = {name: value for name, value in operator if name not in ("input", "weight")}
    options = frozenset(f"{name}={text}" for name in fields for text in _spellings(fields[name]))
    words = " ".join(value for value in fields.values() if isinstance(value, str))
    shapes = f"{spell(operator.input)},{spell(operator.weight)}"
    return Described(operator.label, shapes, options, words)


@functools.lru_cache(maxsize=2**16)
def describe(operator_json: str | None, key_json: str | None = None) -> Described:
    """An imported record may have only a key."""
    operator = (
        tasks.OPERATOR.validate_json(operator_json)
        if operator_json
        else TemplateCall.model_construct(key=json.loads(key_json or ""))
    )
    if isinstance(operator, Product):
        return _by_shape(operator)
    tensors = operator.tensors if isinstance(operator, Kernel) else tensors_of(operator.key)
    dtypes = {dtype for _, dtype in tensors}
    return Described(
        operator.label,
        ",".join(spell(shape) for shape, _ in tensors),
        frozenset(f"dtype={dtype}" for dtype in dtypes),
        " ".join([operator.label.partition(":")[0], *dtypes]),
    )


def _plain(text: str) -> str:
    """`(1, 64)` and `1 x 64` mean 1x64."""
    text = re.sub(r"(?<=\d)\s*[x*\u00d7]\s*(?=\d)", "x", text.lower())
    text = re.sub(r"[(\[]\s*(\d[\d\s,]*)[)\]]", lambda m: "x".join(re.findall(r"\d+", m[1])), text)
    return re.sub(r"\s*=\s*", "=", text)


def words_of(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"""[^\s,;:"'`()\[\]]+""", _plain(text))))


def layer_of(text: str) -> str | None:
    """The text as a layer's label, if it is a whole layer."""
    with suppress(InputError):
        return parse_layer(_plain(text)).label
    return None


def matcher(word: str) -> Callable[[Described, LibraryRow], object]:
    """Numbers match whole, so that 64 finds neither 640 nor float64."""
    if _SIZES.fullmatch(word):
        whole, model = re.compile(rf"(?<!\d){word}(?!\d)"), re.compile(rf"-{word}(?!\d)")
        is_model = word.isdecimal() and len(word) >= _MODEL_DIGITS
        return lambda it, row: whole.search(it.shapes) or (is_model and model.search(row.device))
    if "=" in word:
        option = re.compile(rf" -{re.escape(word.lstrip('-'))}(?!\S)", re.IGNORECASE)
        return lambda it, row: word in it.options or option.search(row.target)
    # Names differ in their hyphens: 1080ti is also a gtx-1080-ti.
    parts = "[-_]?".join(map(re.escape, re.findall(r"\d+|[^\d_-]+", word) or [word]))
    start = r"(?<!\d)" if word[0].isdigit() else r"(?<![a-z])"
    name = re.compile(start + parts + r"(?!\d)" * word[-1].isdigit(), re.IGNORECASE)
    return lambda it, row: any(
        map(name.search, (it.words, row.templates, row.device, row.target, row.engine))
    )
