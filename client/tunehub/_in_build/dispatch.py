"""Puts a log before TVM's look-ups, and tells which of them fell back."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, Tuple

Workload = Tuple[Any, ...]
"""As TVM names it: the template, and then its arguments."""

_VENDOR = re.compile(r"_(?:cudnn|cublas|cblas|mkldnn|mkl|dnnl|miopen|rocblas)[._]")


def operator_of(workload: Workload) -> Workload:
    """What the templates that compete for one operator share: tensors, strides and the like."""
    return tuple(argument for argument in workload[1:] if isinstance(argument, tuple)) or workload


def history_of(autotvm: Any, log: str) -> Any:
    return autotvm.task.ApplyHistoryBest([autotvm.record.decode(line) for line in log.splitlines()])


def give_way(tophub: Any, history: Any) -> None:
    """TopHub forgets the log's operators, as its records would win by other machines' times."""
    ours = {operator_of(workload) for _, workload in history.best_by_targetkey}
    for name in ("best_by_targetkey", "best_by_model"):
        table = getattr(tophub, name, {})  # With TOPHUB_LOCATION=NONE it has no tables.
        for key in [key for key in table if operator_of(key[1]) in ours]:
            del table[key]


def fell_back(autotvm: Any, target: Any, workload: Workload | None, config: Any) -> bool:
    # Relay is silent while it compares templates, and not while it applies its choice.
    if not workload or not config.is_fallback or autotvm.GLOBAL_SCOPE.silent:
        return False
    # Extracting tasks builds nothing, and a vendor's library needs no record.
    return "tracing" not in target.keys and not _VENDOR.search(str(workload[0]))


def warning(target: Any, workload: Workload) -> str:
    """As TVM 0.19 words it, and so as TuneHub reads it."""
    return f"Cannot find tuning records for: target={target} key={workload}\n"


@contextlib.contextmanager
def applied(autotvm: Any, target: Any, log: str) -> Iterator[list[Workload]]:
    """Apply the log over TopHub. Gives a list that fills with what falls back, in order."""
    fallbacks: list[Workload] = []
    history = history_of(autotvm, log)

    def query(asked: Any, workload: Workload) -> Any:
        config = autotvm.DispatchContext.query(history, asked, workload)
        is_new = asked.kind.name == target.kind.name and workload not in fallbacks
        if is_new and fell_back(autotvm, asked, workload, config):
            fallbacks.append(workload)
        return config

    history.query = query
    # relay.build loads TopHub only where no log is applied, so that falls to us.
    alone = isinstance(autotvm.DispatchContext.current, autotvm.FallbackContext)
    tophub = autotvm.tophub.context(target) if alone else contextlib.nullcontext()
    give_way(tophub, history)
    with tophub, history:
        yield fallbacks


def complaint(fallbacks: list[Workload]) -> str:
    listed = "".join(f"\n    {workload}" for workload in fallbacks)
    return f"These workloads have no record. Tune them with `tunehub run`, or submit=True:{listed}"
