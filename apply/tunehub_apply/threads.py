"""How many threads a CPU kernel will run on, which decides whose records suit it."""

from __future__ import annotations

import os
import platform
import re


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def default_threads() -> int:
    """By TVM's rule. To ask TVM itself would start its threads in the user's process."""
    chosen = os.environ.get("TVM_NUM_THREADS", os.environ.get("OMP_NUM_THREADS"))
    if chosen is not None:
        digits = re.match(r"\s*\+?([0-9]+)", chosen)  # as C's atoi, which reads "4,2" as 4
        return max(int(digits[1]), 1) if digits else 1
    return max(usable_cores() // (2 if platform.machine() in ("x86_64", "AMD64") else 1), 1)
