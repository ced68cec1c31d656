"""The template that TVM 0.19 usually picks for an operator when it has no records.

This is for showing and for translating. What gets tuned is decided by asking Relay itself.
"""

from typing import Any

from tunehub_core.operators import Operator, TemplateCall
from tunehub_core.operators.backends import backend_of, fits
from tunehub_core.targets import Target

__all__ = ["backend_of", "default_key", "fits"]


def default_key(operator: Operator, target: Target) -> list[Any] | None:
    """The key that a warning for the operator would name; None if no template is known for it."""
    if isinstance(operator, TemplateCall):
        return list(operator.key) if fits(operator.key[0], target) else None
    unknown = backend_of(target) in ("intel_graphics", "adreno")
    return None if unknown else operator.default_key(target)
