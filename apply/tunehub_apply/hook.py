"""What `tunehub run` starts in each Python of the command. It waits for TVM to be imported."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

# A module of TVM, and our hook for it. A Python that builds nothing is spared the hook's imports.
_HOOKS = {"tvm.autotvm": ".relay.hook", "tvm.relax": ".relax_builds.hook"}


class _Finder:
    """Lets the other finders find such a module, and installs its hook when it has been run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        # A process can outlive the command, and the folder that has the hook.
        if name not in _HOOKS or not self._folder.exists():
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (f.find_spec(name, path, target) for f in later if hasattr(f, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    hook = importlib.import_module(_HOOKS[name], __package__)
                    hook.Hook(module, self._folder).install()

            spec.loader.exec_module = exec_module
        return spec  # type: ignore[no-any-return]


def start(folder: str) -> None:
    sys.meta_path.insert(0, _Finder(Path(folder)))
