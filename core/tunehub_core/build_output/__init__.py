"""Reads the workloads out of what TVM printed during a build, in any version and any state."""

from tunehub_core.build_output.findings import Finding, Reading, Remark
from tunehub_core.build_output.reader import read_build_output
from tunehub_core.build_output.rewritten_keys import original_key
from tunehub_core.build_output.templates import default_key, operator_of
from tunehub_core.build_output.versions import current_key

__all__ = [
    "Finding",
    "Reading",
    "Remark",
    "current_key",
    "default_key",
    "operator_of",
    "original_key",
    "read_build_output",
]
