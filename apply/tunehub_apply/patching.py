"""Replaces a part of TVM for a while."""

from __future__ import annotations

from contextlib import ExitStack


def replace(owner: object, name: str, value: object, undo: ExitStack) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
