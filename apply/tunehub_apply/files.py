"""Reads and writes the user's files."""

from __future__ import annotations

import contextlib
import os
import secrets
from pathlib import Path

from .errors import InputError


def local_path(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. Path.expanduser would raise for a file named `~draft`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def secret_in_file(variable: str) -> str | None:
    """What the file holds that this variable names, if it is set."""
    if not (path := os.environ.get(variable)):
        return None
    named = f"{path}, which {variable} names"
    try:
        text = local_path(path).read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise InputError(f"Cannot read {named}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"{named}, is not UTF-8 text. Save it as UTF-8.") from None
    if not text:
        raise InputError(f"{named}, is empty. Put the secret into it.")
    return text


def replace(contents: dict[Path, bytes]) -> None:
    """Nobody sees half a file, and all are written before any is replaced."""
    partials = {path: path.with_name(f".{path.name}.{secrets.token_hex(4)}") for path in contents}
    try:
        for path, partial in partials.items():
            partial.write_bytes(contents[path])
        for path, partial in partials.items():
            partial.replace(path)
    finally:
        for partial in partials.values():
            with contextlib.suppress(OSError):
                partial.unlink()
