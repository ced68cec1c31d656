"""Reads AutoTVM logs as workloads, each with its template in today's TVM and all its trials."""

import hashlib
import json
import lzma
import math
import pickle
import re
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.tuning.toolchain import Scripts
from tunehub_core.errors import InputError
from tunehub_core.operators.keys import tensors_of
from tunehub_core.targets import parse_target
from tunehub_core.trials import Template
from tunehub_worker.search.hints import Hints, hints_for
from tunehub_worker.search.messages import Hardware
from tunehub_worker.search.space import Points, Space, Values

FOLDER = Path("build/benchmark/replay")

_INSTANTIATION_ERROR = 1


@dataclass
class Workload:
    """The arrays have a row for each distinct config."""

    target: str
    template: Template
    hardware: Hardware
    points: Points
    seconds: Values
    """Infinite where it failed."""
    refused: NDArray[np.bool_]
    """Where TVM failed it before compiling."""
    drawn: NDArray[np.bool_]
    """Where its line says `"tuner": "random"`."""

    @property
    def name(self) -> str:
        return self.template.name

    @cached_property
    def space(self) -> Space:
        return Space(self.template)

    @property
    def layer(self) -> tuple[int, ...]:
        """The shape of its weights, which one layer keeps at any batch size and padding."""
        return tensors_of(self.template.key)[:2][-1][0]

    def hints(self, rows: Any = slice(None)) -> Hints:
        points = self.points[rows]
        return hints_for(self.template.key, self.space.sizes(points), len(points), self.hardware)


@dataclass
class _Config:
    entity: list[Any]
    times: list[float] = field(default_factory=list)
    errors: list[int] = field(default_factory=list)
    drawn: bool = False


def tvm_scripts(cache: Path) -> Scripts:
    cache.mkdir(parents=True, exist_ok=True)
    return Scripts("autotvm", "llvm", Path(__file__).parent, cache)


def _parse(path: Path, leave_out: str | None) -> tuple[dict[str, dict[str, _Config]], int]:
    """The configs of each [target, key], and how many lines are no trials."""
    found: dict[str, dict[str, _Config]] = defaultdict(dict)
    targets: dict[str, str] = {}
    unread = 0
    opener = lzma.open if path.suffix == ".xz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
        for line in lines:
            if not line.strip() or line[0] == "#" or (leave_out and re.search(leave_out, line)):
                continue
            try:
                record = json.loads(line)
                (target, name, arguments, *_), entity = record["input"], record["config"]["entity"]
                if target not in targets:
                    targets[target] = str(parse_target(target).for_code())
                costs, error = record["result"][:2]
                seconds = math.inf if error else statistics.fmean(costs)
                workload = json.dumps([targets[target], [name, *arguments]])
            except (ValueError, LookupError, TypeError, InputError):
                unread += 1
                continue
            config = found[workload].setdefault(repr(entity), _Config(entity))
            config.drawn |= record.get("tuner") == "random"
            if 0 < seconds < math.inf:
                config.times.append(seconds)
            else:
                config.errors.append(error)
    return found, unread


def _workload(target: str, described: dict[str, Any], configs: list[_Config]) -> Workload | None:
    template = Template.model_validate(described["template"])
    space = Space(template)
    inside = [(p, c) for c in configs if (p := space.exact(c.entity)) is not None]
    if not inside:
        return None
    points, kept = zip(*inside, strict=True)
    return Workload(
        target,
        template,
        Hardware(**described["hardware"]),
        np.array(points),
        np.array([statistics.median(c.times) if c.times else math.inf for c in kept]),
        np.array([not c.times and _INSTANTIATION_ERROR in c.errors for c in kept]),
        np.array([c.drawn for c in kept]),
    )


def _read(path: Path, cache: Path, leave_out: str | None) -> tuple[list[Workload], str]:
    found, unread = _parse(path, leave_out)
    if not found:
        raise SystemExit(f"{path} has no trial in AutoTVM's log format 0.2 (TVM 0.7 and later).")
    described = tvm_scripts(cache).script("describe.py", stdin=f"[{','.join(found)}]")
    workloads = [
        workload
        for (pair, configs), description in zip(found.items(), described, strict=True)
        if description
        and (workload := _workload(json.loads(pair)[0], description, list(configs.values())))
    ]
    kept = sum(len(workload.seconds) for workload in workloads)
    outside = sum(map(len, found.values())) - kept
    return workloads, (
        f"{path.name}: {kept:,} configs of {len(workloads)} workloads. Left out: {outside:,} "
        f"configs that today's templates do not have, and {unread:,} lines that are no trials."
    )


def read(path: Path, cache: Path, leave_out: str | None = None) -> list[Workload]:
    """The file may be compressed with xz. Lines that match `leave_out` are passed over."""
    try:
        digest = hashlib.sha256(path.read_bytes() + (leave_out or "").encode()).hexdigest()
        saved = cache / f"log-{digest[:20]}.pickle"
        if not saved.exists():
            content = pickle.dumps(_read(path, cache, leave_out))
            saved.write_bytes(content)
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise SystemExit(f"{path} cannot be read: {error}") from None
    workloads, summary = pickle.loads(saved.read_bytes())
    print(summary, file=sys.stderr)
    return list(workloads)
