"""Reads a layer as it is typed on the command line: `conv2d:1x64x56x56,64x64x3x3,padding=1`."""

import difflib
import re

from pydantic import ValidationError

from tunehub_core.errors import InputError, describe_invalid
from tunehub_core.operators import REGISTRY, Operator

_SIZES = re.compile(r"-?\d{1,18}(?:[xX*\u00d7]-?\d{1,18})*", re.ASCII)
# Anywhere else a space stays, and is refused: `stride=1 2` is not 12, and `padding=1 x4` not 1x4.
_SPACING = re.compile(r"\s*([:,=])\s*+|(?<=\d) ++([xX*\u00d7]) ++(?=\d)")
LAYER_CHARACTERS = 300


def looks_like_layer(text: str) -> bool:
    """Whether the text is meant as a layer, well formed or not. `C:\\build.txt` is not."""
    return re.match(r"[A-Za-z]\w+:(?![\\/])", text) is not None


def _value(text: str) -> int | list[int] | str:
    if not _SIZES.fullmatch(text):
        return text
    sizes = [int(size) for size in re.findall(r"-?\d+", text)]
    return sizes if len(sizes) > 1 else sizes[0]


def nearest_operator(word: str) -> str | None:
    """The operator that a word names, or nearly does."""
    # Of equally near names difflib takes the last in the alphabet, where `conv` means conv2d.
    spelt = {"conv": "conv2d", "matmul": "batch_matmul"}.get(word.lower(), word.lower())
    return next(iter(difflib.get_close_matches(spelt, REGISTRY, 1, cutoff=0.75)), None)


def _explain(error: ValidationError) -> str:
    """Pydantic speaks of tuples and their positions, which a layer's text does not have."""
    first = error.errors()[0]
    if not first["loc"]:
        return describe_invalid([first])
    name = first["loc"][0]
    if first["type"] in ("tuple_type", "missing", "too_long"):
        return f"{name} takes one whole number, or one for each axis with x between, as in {name}=2"
    return f"{name} {first['msg'].removeprefix('Input ').replace('a valid integer', 'a number')}"


def parse_layer(text: str) -> Operator:
    if len(text) > LAYER_CHARACTERS:
        raise InputError(f"{text[:40]!r}... is too long to be a layer.")
    name, _, rest = _SPACING.sub(r"\1\2", text.strip()).partition(":")
    if (kind := REGISTRY.get(name := name.lower())) is None:
        near = nearest_operator(re.split(r"\W", text.strip(), maxsplit=1)[0])
        raise InputError(
            f"{text!r} is not an operator that can be given by shape. "
            + (
                f"Did you mean {near}, as in {REGISTRY[near].example}?"
                if near
                else f"Those are {', '.join(REGISTRY)}, as in {REGISTRY['dense'].example}."
            )
        )
    parts = rest.split(",")
    shapes = [_value(part) for part in parts[:2]]
    rank = kind.example.split(",")[1].count("x") + 1
    if len(shapes) < 2 or not all(isinstance(s, list) and len(s) == rank for s in shapes):
        raise InputError(
            f"{text!r}: {name} takes the shapes of its input and its weight, each with {rank} "
            f"sizes, as in {kind.example}."
        )
    fields = {"input": shapes[0], "weight": shapes[1]}
    options = [field for field in kind.model_fields if field not in ("op", *fields)]
    for part in parts[2:]:
        option, equals, value = part.lower().partition("=")
        if not equals or option not in options or option in fields:
            raise InputError(
                f"{text!r}: cannot use {part!r}. Options are NAME=VALUE, each given once, "
                f"and {name} has {', '.join(options)}."
            )
        fields[option] = value.upper() if option == "layout" else _value(value)
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{text!r}: {_explain(error)}.") from None
