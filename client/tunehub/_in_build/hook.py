"""What `tunehub run` starts in each Python of the command. It waits for AutoTVM to be imported.

The shared log goes below all the script's own contexts, where the fallbacks would begin. So TVM
loads TopHub as it always does, and a log of the user's own comes first.
"""

from __future__ import annotations

import contextlib
import socket
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from . import dispatch
from .dispatch import Workload

# In the folder that `tunehub run` makes for one run of the command.
STARTED, SOCKET = "started", "logs.socket"
FALLBACKS, WORKLOADS = "fallbacks.txt", "workloads.txt"


class _Hook:
    def __init__(self, autotvm: Any, folder: Path) -> None:
        self._autotvm, self._folder = autotvm, folder
        self._histories: dict[str, Any] = {}
        self._noted: set[tuple[str, str]] = set()

    def _history(self, target: object) -> Any:
        """The shared log. Only the script knows its targets, so each is asked for as it comes."""
        text = str(target)
        if text not in self._histories:
            log = ""
            # A process can outlive the command, and the folder with it.
            with socket.socket(socket.AF_UNIX) as channel, contextlib.suppress(FileNotFoundError):
                channel.settimeout(None)
                channel.connect(str(self._folder / SOCKET))
                channel.sendall(f"{text}\n".encode())
                with channel.makefile() as answer:
                    log = answer.read()
            self._histories[text] = dispatch.history_of(self._autotvm, log)
        return self._histories[text]

    def _user_has_tuned(self, target: Any, workload: Workload) -> bool:
        """Whether the script's own log has the operator, under another template."""
        context, operator = self._autotvm.DispatchContext.current, dispatch.operator_of(workload)
        keys = list(map(str, target.keys))
        while context is not None:
            for key, other in getattr(context, "best_by_targetkey", ()):
                same = other[1:2] == workload[1:2] and dispatch.operator_of(other) == operator
                if same and key in keys:
                    return True
            context = context._old_ctx
        return False

    def _note(self, file: str, target: Any, workload: Workload) -> None:
        """Once in each process and in the build's order, as TVM prints its warnings."""
        warning = dispatch.warning(target, workload)
        if (file, warning) not in self._noted:
            self._noted.add((file, warning))
            with contextlib.suppress(FileNotFoundError), (self._folder / file).open("a") as to:
                to.write(warning)

    def install(self) -> None:
        autotvm = self._autotvm
        contexts, root = autotvm.DispatchContext, autotvm.FallbackContext
        plain_query, fall_back = contexts.query, root._query_inside
        plain_tophub = autotvm.tophub.context

        def query(context: Any, target: Any, workload: Workload) -> Any:
            config = plain_query(context, target, workload)
            if dispatch.fell_back(autotvm, target, workload, config):
                self._history(target)  # The graph tuner's context asks no other.
                self._note(FALLBACKS, target, workload)
                self._note(WORKLOADS, target, workload)
            return config

        def from_shared_log(context: Any, target: Any, workload: Workload) -> Any:
            # What Relay has handed on to an operator in its new layout is in `memory`.
            if workload and (str(target), workload) not in context.memory:
                config = self._history(target)._query_inside(target, workload)
                if config is not None and not self._user_has_tuned(target, workload):
                    if not autotvm.GLOBAL_SCOPE.silent:
                        self._note(WORKLOADS, target, workload)
                    return config
            return fall_back(context, target, workload)

        def tophub(target: Any, extra_files: Any = None) -> Any:
            context = plain_tophub(target, extra_files)
            is_one = isinstance(target, str) or hasattr(target, "kind")
            for each in [target] if is_one else target:
                if not extra_files:  # or it holds a log of the user's own
                    dispatch.give_way(context, self._history(each))
            return context

        contexts.query, root._query_inside, autotvm.tophub.context = query, from_shared_log, tophub


class _Finder:
    """Lets the other finders find AutoTVM, and installs the hook when it has been run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != "tvm.autotvm":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    _Hook(module, self._folder).install()

            spec.loader.exec_module = exec_module
        return spec  # type: ignore[no-any-return]


def start(folder: str) -> None:
    sys.meta_path.insert(0, _Finder(Path(folder)))
    Path(folder, STARTED).touch()
