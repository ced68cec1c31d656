"""Reads the AutoTVM logs that users have, and keeps only what TVM 0.19 can load and build."""

from tunehub_core.logs.lines import log_lines, pieces
from tunehub_core.logs.naming import device_named_by
from tunehub_core.logs.records import LoggedRecord, read_log
from tunehub_core.logs.report import ImportReport, SkippedLines, Unusable

__all__ = [
    "ImportReport",
    "LoggedRecord",
    "SkippedLines",
    "Unusable",
    "device_named_by",
    "log_lines",
    "pieces",
    "read_log",
]
