"""Waits while another program works on the GPU, as its share cannot be taken off a time."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path
from typing import Callable, TypeVar

Result = TypeVar("Result")

WAIT_VARIABLE = "TUNEHUB_WAIT_FOR_GPU"
CAUSE = (
    "Another program is using its GPU, so no kernel can be timed. End that program, or set "
    f"{WAIT_VARIABLE}=0 for the worker to store disturbed times."
)
_PAUSE_SECONDS = 0.2


def waiting_file() -> Path:
    """It exists while a timing waits. The worker then says so, and stops its time limits."""
    return Path(tempfile.gettempdir(), "waiting-for-gpu")


def when_free(is_in_use: Callable[[], bool], timing: Callable[[], Result]) -> Result:
    """Repeat a timing until no other program had work on the GPU before it or after it."""
    if os.environ.get(WAIT_VARIABLE) == "0":
        return timing()
    try:
        while True:
            if not is_in_use():
                result = timing()
                if not is_in_use():
                    return result
            waiting_file().touch()
            time.sleep(_PAUSE_SECONDS)
    finally:
        waiting_file().unlink(missing_ok=True)
