"""The errors that TuneHub raises on purpose. Their text is meant for the user, as it stands."""

from collections.abc import Iterable, Mapping
from typing import Any


class TuneHubError(Exception):
    """Something went wrong, and the message says what to do about it."""


class InputError(TuneHubError, ValueError):
    """The input cannot be used as it is."""


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Word pydantic's findings as one line, without echoing the input."""
    findings = []
    for error in errors:
        place = ".".join(str(part) for part in error["loc"] if part not in ("body", "query"))
        message = str(error["msg"]).removeprefix("Value error, ")
        findings.append(f"{place}: {message}" if place else message)
    more = f" (and {len(findings) - 3} more)" if len(findings) > 3 else ""
    return "; ".join(finding[:400] for finding in findings[:3]) + more
