"""What the server, the client and the worker need to know of each engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, cast

from tunehub_core.errors import InputError
from tunehub_core.targets import DeviceKind
from tunehub_core.trials import Engine


@dataclass(frozen=True)
class EngineDescriptor:
    output: Literal["log", "database"]
    """A log is one text file, and a database is a folder."""
    default_output: str
    managed_kinds: tuple[DeviceKind, ...]
    """The kinds of device that its managed toolchain serves."""
    uses_keys: bool
    """Whether its TVM looks records up by the keys in AutoTVM's warnings."""
    bound_to_version: bool
    """Whether only the TVM version that made a record can read it."""
    joins_builds: bool = False
    """Whether `tunehub run` learns a build's workloads for it."""
    checks_imports: bool = False
    """Whether its workers build the records that users import."""
    on_boards: bool = False
    """Whether it measures on a board. The board's agent is compiled from its TVM."""
    template_version: Callable[[dict[str, Any]], int] = lambda operator: 1
    """Of the templates for an operator, which comes as its JSON fields. Raise it when a config no
    longer gives the same code. The operator then gets new tasks, and loses its shared records."""


ENGINES: dict[str, EngineDescriptor] = {
    "autotvm": EngineDescriptor(
        output="log",
        default_output="tuned.log",
        managed_kinds=("cpu", "cuda", "rocm", "opencl"),
        uses_keys=True,
        bound_to_version=False,
        joins_builds=True,
        checks_imports=True,
        on_boards=True,
    ),
    "metaschedule": EngineDescriptor(
        output="database",
        default_output="tuned-db",
        managed_kinds=("cpu", "cuda"),
        uses_keys=False,
        bound_to_version=True,
    ),
}

BOARD_ENGINE = next(cast(Engine, name) for name in ENGINES if ENGINES[name].on_boards)
IMPORT_ENGINE = next(cast(Engine, name) for name in ENGINES if ENGINES[name].checks_imports)


def engine_named(name: str) -> EngineDescriptor:
    if name not in ENGINES:
        raise InputError(f"There is no engine {name!r}. Choose {' or '.join(ENGINES)}.")
    return ENGINES[name]
