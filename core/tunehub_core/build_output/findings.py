"""What reading build output gives, and how a printed workload becomes a finding."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from tunehub_core.build_output.legacy import is_legacy
from tunehub_core.build_output.printed_targets import safe_in_a_log
from tunehub_core.build_output.rewritten_keys import original_key
from tunehub_core.build_output.templates import default_key, operator_of
from tunehub_core.build_output.versions import current_key
from tunehub_core.errors import InputError
from tunehub_core.operators import Operator, TemplateCall
from tunehub_core.operators.backends import backend_of, fits, why_unfit
from tunehub_core.operators.vendor_libraries import kept_by_library
from tunehub_core.targets import Target, parse_target

_MODEL = re.compile(r" --?model=(?!unknown\b)\S+")


@dataclass(frozen=True)
class Finding:
    """One workload that the text names."""

    line: int
    key: list[Any]
    """As TVM 0.19 has it; for a workload that cannot be tuned, as far as it could be read."""
    target: Target | None
    """None where neither the text nor the caller names one."""
    operator: Operator | None
    """None where the workload cannot be tuned, and then `reason` says why."""
    reason: str | None = None
    printed_key: list[Any] | None = None
    """What the user's own TVM looks up, where that is not `key`."""
    printed_target: str | None = None
    """The target as the user's own TVM printed it, where that TVM needs it spelt so."""


class Remark(BaseModel):
    """Something to know about the input."""

    line: int | None = None  # None if it concerns all of the text
    message: str


@dataclass
class Reading:
    findings: list[Finding] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)


def _target_in_text(printed: str, asked: Target | None) -> Target | None:
    try:
        return parse_target(printed) if printed else None
    except InputError as error:
        if asked is None:
            raise InputError(f"{error} --target replaces the target in the text.") from None
    with suppress(InputError):
        return parse_target(printed.split()[0])
    return None


def finding_of(line: int, printed: list[Any], printed_target: str, asked: Target | None) -> Finding:
    """`printed_target` is empty where the text has none, and `asked` overrides it."""
    legacy = is_legacy(printed)
    printed = original_key(printed)
    key, target = current_key(printed, asked), asked
    try:
        own = _target_in_text(printed_target, asked)
        target = asked or own
        key = current_key(printed, target)
        operator = operator_of(printed if legacy else key)
    except InputError as error:
        return Finding(line, key, target, None, str(error))

    # A direct call of another processor's template, which no other template's record would serve.
    misplaced = why_unfit(key[0], own) if own and not (asked or legacy) else None
    if reason := misplaced or kept_by_library(operator, target):
        return Finding(line, key, target, None, reason)

    # A key from TVM 0.6, or for other hardware, gives way to the target's own template.
    moved = own and target and (own.kind, backend_of(own)) != (target.kind, backend_of(target))
    replaced = "." not in key[0] if legacy else moved or (target and not fits(key[0], target))
    if target and replaced:
        if (default := default_key(operator, target)) is None:
            unfit = why_unfit(key[0], target) if isinstance(operator, TemplateCall) else None
            reason = unfit or (
                f"TVM 0.19 has no template for {operator.label} on {target.kind}. Check the "
                "target, or use layout NCHW, or send the output of a build for this target "
                "with TVM 0.19."
            )
            return Finding(line, key, target, None, reason)
        key = default

    printed_key = printed if printed != key and not (legacy or replaced) else None
    differs = target and printed_target != str(target)
    as_printed = differs and not (legacy or asked) and safe_in_a_log(printed_target)
    # A record's -model says where it was timed, which need not be where the user will run it.
    spelt = _MODEL.sub("", printed_target) if as_printed else None
    return Finding(line, key, target, operator, printed_key=printed_key, printed_target=spelt)
