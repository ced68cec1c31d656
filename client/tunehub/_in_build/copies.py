"""Copies of shared logs, for when the server is away."""

from __future__ import annotations

import contextlib
import logging
import secrets
from pathlib import Path

logger = logging.getLogger("tunehub")


def keep(path: Path, log: str) -> None:
    # Builds run side by side, and one cut-off line would fail TVM's whole load.
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(log.encode())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        logger.warning(
            "Cannot keep a copy of the shared log in %s (%s). Set TUNEHUB_CACHE_DIR.",
            path.parent,
            error.strerror,
        )


def kept(path: Path, why: str) -> str | None:
    """`why` is what kept the server from answering."""
    try:
        log = path.read_text()
    except OSError:
        logger.warning("%s There is no cached log, so this build goes without one.", why)
        return None
    logger.warning("%s This build uses the cached log %s.", why, path)
    return log
