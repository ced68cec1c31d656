"""Streams an uploaded model to disk, under its limit."""

import contextlib
import errno
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from tunehub_core import limits
from tunehub_core.errors import InputError
from tunehub_server.errors import NoRoom, TooLarge
from tunehub_server.store.model_files import Upload


def _check_size(size: int) -> None:
    if size > limits.MODEL_BYTES:
        raise TooLarge(
            f"The model is larger than {limits.MODEL_BYTES // 2**30} GiB, the most that one ONNX "
            "file can hold. Send the output of your own build to /v1/jobs."
        )


@contextlib.asynccontextmanager
async def received(request: Request, folder: Path) -> AsyncIterator[Upload]:
    declared = request.headers.get("content-length", "")
    _check_size(int(declared) if declared.isdecimal() else 0)
    try:
        with contextlib.closing(Upload(folder)) as upload:
            async for chunk in request.stream():
                _check_size(upload.size + len(chunk))
                await run_in_threadpool(upload.write, chunk)
            yield upload
    except ClientDisconnect:
        raise InputError("The upload broke off. Send the model again.") from None
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise NoRoom(
            f"The server cannot store the model ({error.strerror}). "
            f"{'Free some space on its disk' if full else 'Check its data folder'}, and try again."
        ) from None
