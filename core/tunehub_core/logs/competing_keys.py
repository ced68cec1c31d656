"""Tells which keys compete for one operator, where TVM takes whichever claims the lowest cost."""

from collections.abc import Iterable
from typing import Any

from tunehub_core.build_output import current_key, operator_of, original_key
from tunehub_core.errors import InputError
from tunehub_core.identity import canonical_json
from tunehub_core.operators import Operator, TemplateCall


def operator_if_any(key: list[Any]) -> Operator | None:
    """None for a template of the user's own, a vendor library's, or a key that makes no sense."""
    try:
        return operator_of(key)
    except InputError:
        return None


def _as_written(key: list[Any]) -> list[Any]:
    return original_key(current_key(key, None))


def _inputs(key: list[Any]) -> str:
    tensors = [a for a in key[1:] if isinstance(a, list) and a[:1] == ["TENSOR"]]
    return canonical_json(tensors[:2] or key)


def _compete(key: list[Any], other: list[Any]) -> bool:
    """For keys with the same inputs."""
    operators = [operator_if_any(key), operator_if_any(other)]
    if all(operator and not isinstance(operator, TemplateCall) for operator in operators):
        return operators[0] == operators[1]
    # A plain template's arguments cannot be compared, so assume that any other template competes.
    return key == other or key[0] != other[0]


class CompetingKeys:
    """Holds some keys, their siblings, their rewritten keys and their older spellings."""

    def __init__(self, keys: Iterable[list[Any]]) -> None:
        self._by_inputs: dict[str, list[list[Any]]] = {}
        for key in map(_as_written, keys):
            self._by_inputs.setdefault(_inputs(key), []).append(key)

    def __contains__(self, key: list[Any]) -> bool:
        key = _as_written(key)
        return any(_compete(key, other) for other in self._by_inputs.get(_inputs(key), []))
