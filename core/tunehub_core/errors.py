"""TuneHub's errors, which a user's build raises too, and the wording of pydantic's."""

from collections.abc import Iterable, Mapping
from typing import Any

from tunehub_apply.errors import InputError, RequestError, ServerUnavailable, TuneHubError

__all__ = ["InputError", "RequestError", "ServerUnavailable", "TuneHubError", "describe_invalid"]


def describe_invalid(errors: Iterable[Mapping[str, Any]]) -> str:
    """Word pydantic's findings as one line, without echoing the input."""
    findings = []
    for error in errors:
        place = ".".join(str(part) for part in error["loc"] if part not in ("body", "query"))
        message = str(error["msg"]).removeprefix("Value error, ")
        findings.append(f"{place}: {message}" if place else message)
    more = f" (and {len(findings) - 3} more)" if len(findings) > 3 else ""
    return "; ".join(finding[:400] for finding in findings[:3]) + more
