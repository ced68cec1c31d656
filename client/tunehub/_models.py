"""Reads a model's outline from its file, and uploads it."""

import contextlib
import mmap
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import ValidationError

from tunehub._http import Connection
from tunehub_core import limits
from tunehub_core.errors import InputError, describe_invalid
from tunehub_core.messages import Job, ModelOptions
from tunehub_core.onnx_outline import Outline, read_outline

_NAME_CHARACTERS = 200


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise InputError(f"{path} is not a plain file. Give the model's own file.")
        if found.st_size > limits.MODEL_BYTES:
            raise InputError(
                f"{path} is larger than {limits.MODEL_BYTES // 2**30} GiB, the most that one ONNX "
                "file can hold. Give the output of your own build instead."
            )
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def outline_of(path: Path) -> Outline:
    with _opened(path) as file:
        try:
            if not os.fstat(file.fileno()).st_size:
                return read_outline(b"")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return read_outline(data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def upload(
    connection: Connection,
    path: Path,
    input_shapes: Sequence[str],
    idempotency_key: str | None = None,
    **options: Any,
) -> Job:
    """`input_shapes` are texts such as `data=1x3x224x224`, and `options` those of any job."""
    name = "".join(c if c.isprintable() else "?" for c in path.name)[:_NAME_CHARACTERS]
    try:
        query = ModelOptions(name=name, input_shape=list(input_shapes), **options)
    except ValidationError as error:
        raise InputError(f"{describe_invalid(error.errors())}.") from None
    with _opened(path) as file:
        return connection.fetch(
            Job,
            "POST",
            "/v1/models",
            query=query.model_dump(),
            body=file,
            content_type="application/octet-stream",
            headers={"Idempotency-Key": idempotency_key} if idempotency_key else {},
        )
