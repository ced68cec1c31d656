"""Sums the calls of a model's two builds into rows that a user can compare."""

import re
from typing import Any

from tunehub_core.build_output import current_key, operator_of, original_key
from tunehub_core.messages import KernelTime

_PREFIX_AND_NUMBER = re.compile(r"^tvmgen_default_fused_(nn_)?|(_\d+)+$")
_LABEL_CHARACTERS = 200


def _row(call: dict[str, Any]) -> KernelTime:
    if call["key"]:
        try:
            label = operator_of(current_key(original_key(call["key"]), None)).label
            return KernelTime(label=label[:_LABEL_CHARACTERS], kind="operator")
        except ValueError:
            pass  # as for a vendor library, whose kernel no log changes
    if "layout_transform" in call["function"]:
        return KernelTime(label="changes of layout", kind="conversion")
    label = _PREFIX_AND_NUMBER.sub("", call["function"])
    return KernelTime(label=label[:_LABEL_CHARACTERS], kind="fixed")


def compared(untuned: list[dict[str, Any]], tuned: list[dict[str, Any]]) -> list[KernelTime]:
    """The row that takes longest with the log first."""
    rows: dict[str, KernelTime] = {}
    for call in untuned:
        row = _row(call)
        rows.setdefault(row.label, row).untuned_ms += call["seconds"] * 1e3
    for call in tuned:
        row = _row(call)
        row = rows.setdefault(row.label, row)
        row.tuned_ms += call["seconds"] * 1e3
        row.calls += 1
    return sorted(rows.values(), key=lambda row: -row.tuned_ms)
