"""Calls AutoTVM templates by their keys, and watches which ones a build asks for."""

from __future__ import annotations

from typing import Any

from tvm import autotvm
from tvm.autotvm.task import DispatchContext
from tvm.autotvm.task.task import TASK_TABLE

from tunehub_engines.protocol import Json, Refusal


def as_workload(key: Json) -> Any:
    return tuple(as_workload(item) for item in key) if isinstance(key, list) else key


def instantiate(key: Json) -> tuple[Any, list[Any]]:
    """A template's schedule, and its arguments with the output last.

    It follows the current target and dispatch context.
    """
    if key[0] not in TASK_TABLE:
        raise Refusal(
            f"TVM has no built-in template {key[0]!r}. A template of your own is code, "
            "which TuneHub does not run: tune it with AutoTVM in your own process."
        )
    schedule, (output, *inputs) = TASK_TABLE[key[0]](*as_workload(key[1:]))
    return schedule, [*inputs, output]


def signature(arguments: list[Any]) -> Json:
    return [[[int(size) for size in tensor.shape], str(tensor.dtype)] for tensor in arguments]


class Watch(DispatchContext):  # type: ignore[misc]
    """Passes every look-up on to the context around it, and notes it."""

    def __init__(self) -> None:
        super().__init__()
        self.weighed: list[Any] = []
        self.used: list[tuple[Any, Any]] = []
        self.rewritten: list[Any] = []
        """Workloads after layout rewriting, to which Relay hands the config of the original."""

    def query(self, target: Any, workload: Any) -> Any:
        config = self._old_ctx.query(target, workload)
        if workload not in self.weighed:
            self.weighed.append(workload)
        # Relay is silent while it compares templates, and not while it applies its choice.
        if not autotvm.GLOBAL_SCOPE.silent:
            self.used.append((workload, config))
        return config

    def update(self, target: Any, workload: Any, config: Any) -> None:
        self.rewritten.append(workload)
        self._old_ctx.update(target, workload, config)
