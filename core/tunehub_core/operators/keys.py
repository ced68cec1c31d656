"""Keys: a workload as AutoTVM names it, `[template, *arguments]`, with lists for its tuples."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator

from tunehub_core import limits

_WORD = re.compile(r"[\w.+\-]{0,100}", re.ASCII)
_DTYPE = re.compile(r"(?:u?int|b?float)\d{1,2}|bool", re.ASCII)
_MOST_ITEMS = 32
_MOST_DEPTH = 4


def _check_value(value: object, depth: int) -> None:
    if isinstance(value, list) and depth < _MOST_DEPTH and len(value) <= _MOST_ITEMS:
        for item in value:
            _check_value(item, depth + 1)
    elif not (
        value is None
        or (isinstance(value, str) and _WORD.fullmatch(value))
        or (isinstance(value, int) and abs(value) <= limits.DIMENSION)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        raise ValueError(f"a workload cannot hold {ascii(value)[:60]}")


def tensors_of(key: list[Any]) -> list[tuple[tuple[int, ...], str]]:
    """The shape and dtype of each tensor among the arguments."""
    tensors = []
    for argument in key[1:]:
        match argument:
            case ["TENSOR", list(shape), str(dtype)] if _DTYPE.fullmatch(dtype) and all(
                type(size) is int and size > 0 for size in shape
            ):
                tensors.append((tuple(shape), dtype))
            case ["TENSOR", *_]:
                raise ValueError(f"{ascii(argument)[:80]} is not a tensor of a fixed shape")
    return tensors


def check_key(key: list[Any]) -> list[Any]:
    """Raise ValueError unless the key is plain data that is safe to show to TVM."""
    if not key or not isinstance(key[0], str) or not key[0]:
        raise ValueError("a workload starts with the name of its template")
    _check_value(key, 0)
    tensors_of(key)
    return key


Key = Annotated[list[Any], AfterValidator(check_key)]
