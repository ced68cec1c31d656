"""Makes records of a log's lines. A line that gives none is reported, and the rest go on."""

import functools
import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tunehub_core.build_output import current_key
from tunehub_core.build_output.legacy import is_legacy
from tunehub_core.errors import InputError
from tunehub_core.logs.configs import usable_config
from tunehub_core.logs.lines import LONGEST_LINE, log_lines
from tunehub_core.logs.naming import model_of
from tunehub_core.logs.report import ImportReport, Unusable, skip
from tunehub_core.operators.keys import check_key, tensors_of
from tunehub_core.targets import Target, parse_target
from tunehub_core.targets.devices import DEVICE_NAME
from tunehub_core.trials import Config

_TEMPLATE = re.compile(r"[\w./:+\-]{1,100}", re.ASCII)
_VERSION = re.compile(r"[\w.+\-]{1,50}", re.ASCII)
_RECORD_START = re.compile(r'(?=\{\s*"input")')
_MOST_RECORDS_IN_A_LINE = 50
_LONGEST_SECONDS = 1e6
_LATEST_TIME = 2**33

_NOT_A_RECORD = (
    "This is not an AutoTVM record: a JSON object on one line, with input, config and result. "
    "Give the file as autotvm's log_to_file wrote it."
)


@dataclass(frozen=True)
class LoggedRecord:
    line: int
    target: Target
    """Just -model and the code-generation flags."""
    keys: list[list[Any]]
    """As TVM 0.19 has it, and then as the log has it, where that differs."""
    config: Config
    index: int
    mended: bool
    seconds: float
    tvm_version: str
    measured_at: float
    device: str | None = None
    """As `tunehub log pull` names it."""


@functools.lru_cache(maxsize=256)
def _target(text: str) -> Target:
    try:
        # Its one spelling can be longer than the text, and must be within the limit too.
        full = parse_target(str(parse_target(text)))
    except InputError as error:
        raise Unusable("target", ascii(str(error))[1:-1].replace("\\'", "'")[:600]) from None
    model = model_of(full)
    return full.for_code().with_option("model", model) if model else full.for_code()


def _as_compared(value: Any) -> Any:
    """One spelling for the values that are equal in a tuple, such as True, 1.0 and 1."""
    if isinstance(value, list):
        return [_as_compared(item) for item in value]
    return int(value) if isinstance(value, int | float) and value == int(value) else value


def _keys(template: str, arguments: list[Any]) -> list[list[Any]]:
    match arguments:
        # TopHub has a record whose output padding was added to its weight, not to its arguments.
        case [data, ["TENSOR", shape, dtype, [0, 0]], *rest] if "conv2d_transpose" in template:
            arguments = [data, ["TENSOR", shape, dtype], *rest, [0, 0]]
    try:
        if not _TEMPLATE.fullmatch(template):
            raise ValueError("its template has no name")
        # The name of a user's own template can hold a slash, which other words cannot.
        logged = [template, *_as_compared(check_key(["template", *arguments])[1:])]
        key = logged if is_legacy(logged) else current_key(logged, None)
        check_key(["template", *key[1:]])
    except ValueError as error:
        message = f"The workload cannot be used: {error}. Tune it again, with fixed shapes."
        raise Unusable("workload", message) from None
    int8 = any(dtype.endswith("int8") for _, dtype in tensors_of(key))
    if int8 and template.startswith("conv2d_nchw_winograd") and template.endswith(".cuda"):
        raise Unusable(
            "workload", "TVM's int8 winograd computes wrong results. Tune the workload again."
        )
    return [key] if key == logged else [key, logged]


def _seconds(costs: list[Any]) -> float:
    if not costs or not all(type(c) in (int, float) and 0 < c < _LONGEST_SECONDS for c in costs):
        raise Unusable(
            "cost",
            "The cost is NaN, infinite, zero, negative or not a time, and could beat every real "
            "one. Tune the workload again.",
        )
    return costs[0] if len(set(costs)) == 1 else math.fsum(costs) / len(costs)


def _device(name: object) -> str | None:
    return name if isinstance(name, str) and re.fullmatch(DEVICE_NAME, name) else None


def _record(line: int, entry: Any) -> LoggedRecord:
    match entry:
        case {"v": 0.1}:
            raise Unusable(
                "format",
                "This is log format 0.1, from TVM 0.6 or before. It names workloads in a way that "
                "no later TVM looks up. Tune the model again with `tunehub tune`, or take a later "
                "version of the log.",
            )
        case {"i": _, "r": _}:
            raise Unusable(
                "format",
                "This is an auto-scheduler record, which AutoTVM cannot use. "
                "Load it with auto_scheduler.ApplyHistoryBest.",
            )
        case {"input": _, "result": [_, int(error), *_]} if error:
            raise Unusable("failed", "The trial failed when it was measured, so it has no time.")
        case {
            "input": [str(target), str(template), list(arguments), _],
            "config": {"entity": knobs} as logged,
            "result": [list(costs), 0, _, moment],
        }:
            keys = _keys(template, arguments)
            if template == "dense.rocm" and not knobs:
                keys = keys[-1:]  # It had no knobs, and its successor cannot be built without any.
            config = usable_config(keys[0], knobs)
            index, version = logged.get("index"), entry.get("tvm_version")
            dated = type(moment) in (int, float) and 0 <= moment < _LATEST_TIME
            versioned = isinstance(version, str) and _VERSION.fullmatch(version)
            return LoggedRecord(
                line=line,
                target=_target(target),
                keys=keys,
                config=config,
                index=int(index) if type(index) in (int, float) and 0 <= index < 2**63 else -1,
                mended=config != knobs,
                seconds=_seconds(costs),
                tvm_version=version if versioned else "unknown",
                measured_at=moment if dated else 0,
                device=_device(entry.get("device")),
            )
    raise Unusable("damaged", _NOT_A_RECORD)


def _decode(text: str) -> Any:
    if not text:
        raise Unusable("blank", "A blank line, on which TVM itself would stop. Nothing is lost.")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    if not text.startswith("{"):
        raise Unusable("damaged", _NOT_A_RECORD)
    if text.count("{") > text.count("}") or text.count("[") > text.count("]"):
        raise Unusable(
            "cut_off",
            "The line is cut off, as when tuning is stopped or text is wrapped. "
            "A record must be whole and on one line.",
        )
    raise Unusable("damaged", "The line is not valid JSON. Copy the log again, as a file.")


def _parts(text: str) -> list[str]:
    """A run that appends to a log whose last line has no end puts two records on that line."""
    if text.count('"input"') < 2:
        return [text]
    parts = _RECORD_START.split(text, _MOST_RECORDS_IN_A_LINE)
    return [part.strip() for part in parts if part]


def read_log(chunks: Iterable[bytes], report: ImportReport) -> Iterator[LoggedRecord]:
    """The good records. The other lines go into the report, but for comments."""
    for line, whole in enumerate(log_lines(chunks), 1):
        text = whole.strip()
        if text.startswith("#"):
            continue
        if len(whole) > LONGEST_LINE:
            why = f"The line has over {LONGEST_LINE} characters. Put each record on its own line."
            skip(report, line, Unusable("damaged", why))
            continue
        for part in _parts(text):
            try:
                yield _record(line, _decode(part))
            except Unusable as error:
                skip(report, line, error)
