"""Translates a key from any version of TVM into the one that 0.19 has."""

from contextlib import suppress
from typing import Any

from tunehub_core.build_output.legacy import is_legacy, with_tensors
from tunehub_core.build_output.spelling import respell
from tunehub_core.build_output.templates import default_key, operator_of
from tunehub_core.errors import InputError
from tunehub_core.targets import Target


def current_key(key: list[Any], target: Target | None) -> list[Any]:
    """The key as TVM 0.19 has it, or as near as can be told. Never raises.

    Keys up to 0.6 name no template. They get the target's default one, and keep their old name
    where there is no target or no such template.
    """
    if not is_legacy(key):
        return respell(key)
    if target is not None:
        with suppress(InputError):
            if default := default_key(operator_of(key), target):
                return default
    return with_tensors(key)
