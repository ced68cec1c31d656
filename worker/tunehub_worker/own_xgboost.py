"""An XGBoost for the search, in a folder of its own.

`xgboost` and `xgboost-cpu` have the same files, so depending on either would overwrite the other.
"""

import platform
import sys
from importlib import metadata
from pathlib import Path

from tunehub_engines.once import made_once
from tunehub_worker import toolchains
from tunehub_worker.toolchains import logger

REQUIREMENT = "xgboost-cpu>=2.1" if platform.system() == "Linux" else "xgboost>=2.1"


def _environment_has_one() -> bool:
    found = (d for name in ("xgboost", "xgboost-cpu") for d in metadata.distributions(name=name))
    return any([*map(int, each.version.split(".")[:2])] >= [2, 1] for each in found)


def _install(folder: Path, wheels: Path | None) -> None:
    logger.info("Installing XGBoost (once)")
    offline = ["--no-index", "--find-links", str(wheels)] if wheels else []
    place = ["--python", sys.executable, "--target", str(folder)]
    toolchains.uv("pip", "install", "--quiet", *place, *offline, REQUIREMENT)


def folder_for_search(cache: Path, wheels: Path | None) -> Path | None:
    """What the search needs first on its path, installed on first use. None for nothing."""
    if _environment_has_one():
        return None
    folder = cache.absolute() / "toolchains" / f"xgboost-{sys.implementation.cache_tag}"
    try:
        return made_once(folder, lambda draft: _install(draft, wheels))
    except (OSError, toolchains.ToolchainError):
        logger.warning(
            "XGBoost could not be installed into %s, so the search goes without its cost model. "
            "Install %s beside TuneHub, and start the worker again.",
            folder,
            REQUIREMENT,
        )
        return None
