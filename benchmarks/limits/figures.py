"""What a row of the benchmark gives. A row is a function that yields figures."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    measured: str
    target: str
    holds: bool


Row = Callable[[Path], Iterable[Figure]]
"""It is given an empty folder."""
