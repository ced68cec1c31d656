"""Run by path, with a toolchain's Python: `python __main__.py SETUP_JSON APPLY_FOLDER [--once]`."""

import importlib.util
import json
import sys
from pathlib import Path


def _import_package(folder: Path) -> None:
    # Its parent folder can be the service's site-packages, which must not shadow the toolchain's.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location(folder.name, folder / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


if __name__ == "__main__":
    _import_package(Path(sys.argv[2]))
    _import_package(Path(__file__).resolve().parent)
    from tunehub_engines import forkserver
    from tunehub_engines.protocol import Setup

    run = forkserver.answer_once if "--once" in sys.argv else forkserver.serve
    run(Setup(**json.loads(sys.argv[1])))
