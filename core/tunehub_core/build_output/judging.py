"""Makes a finding of one printed workload and its printed target."""

from contextlib import suppress
from typing import Any

from tunehub_core.build_output.defaults import default_key, fits
from tunehub_core.build_output.findings import Finding
from tunehub_core.build_output.legacy import is_legacy
from tunehub_core.build_output.printed_targets import safe_in_a_log
from tunehub_core.build_output.templates import operator_of
from tunehub_core.build_output.twins import original_key
from tunehub_core.build_output.versions import current_key
from tunehub_core.errors import InputError
from tunehub_core.operators import TemplateCall
from tunehub_core.targets import Target, parse_target


def _own_target(printed: str, asked: Target | None) -> Target | None:
    try:
        return parse_target(printed) if printed else None
    except InputError as error:
        if asked is None:
            raise InputError(f"{error} --target replaces the target in the text.") from None
    with suppress(InputError):
        return parse_target(printed.split()[0])
    return None


def judge(line: int, printed: list[Any], printed_target: str, asked: Target | None) -> Finding:
    """`printed_target` is empty where the text has none, and `asked` overrides it."""
    legacy = is_legacy(printed)
    printed = original_key(printed)
    key, target = current_key(printed, asked), asked
    try:
        own = _own_target(printed_target, asked)
        target = asked or own
        key = current_key(printed, target)
        operator = operator_of(printed if legacy else key)
    except InputError as error:
        return Finding(line, key, target, None, str(error))

    moved = target is not None and (
        "." not in key[0]
        if legacy
        else own.kind != target.kind
        if own
        else not fits(key[0], target)
    )
    if target and moved:
        if (default := default_key(operator, target)) is None:
            what = key[0] if isinstance(operator, TemplateCall) else operator.label
            reason = (
                f"TVM 0.19 has no template for {what} on {target.kind}. Check the target, "
                "or use layout NCHW, or send the output of a build for this target with TVM 0.19."
            )
            return Finding(line, key, target, None, reason)
        key = default

    as_printed = not (legacy or asked) and safe_in_a_log(printed_target)
    return Finding(
        line,
        key,
        target,
        operator,
        printed_key=printed if printed != key and not (legacy or moved) else None,
        printed_target=printed_target
        if as_printed and target and printed_target != str(target)
        else None,
    )
