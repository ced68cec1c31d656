"""Writes logs and databases so that a failure leaves the old files as they were."""

import contextlib
import io
import os
import secrets
import zipfile
from pathlib import Path

from tunehub_core.errors import InputError, TuneHubError
from tunehub_core.trials import DATABASE_FILES


def check_writable(path: Path, folder: bool = False) -> None:
    """Fail before the work, not after it."""
    if path.is_dir() and not folder:
        raise InputError(f"{path} is a folder. Give -o the name of a file.")
    if folder and path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and a database is a folder. Give -o another name.")
    if not os.access(path if path.exists() else path.absolute().parent, os.W_OK):
        raise InputError(
            f"Cannot write {path}. Check that its folder exists and is yours, or change -o."
        )


def replace(contents: dict[Path, bytes]) -> None:
    """All are written before any is replaced, as a database's files are of use only together."""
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


def write_log(path: Path, text: str) -> None:
    try:
        # A link is followed, and a device such as /dev/stdout is written to, not replaced.
        if path.exists() and not path.is_file():
            path.write_bytes(text.encode())
        else:
            replace({path.resolve(): text.encode()})
    except OSError as error:
        raise TuneHubError(
            f"Cannot write {path}: {error.strerror}. The records are in the store: "
            "run the command again with another -o."
        ) from None


def unpack_database(archive: bytes, folder: Path) -> int:
    """Replace the folder's database, and nothing else in it. Gives the number of records.

    With no records, the folder is left as it is.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            contents = {folder / name: opened.read(name) for name in DATABASE_FILES}
    except (zipfile.BadZipFile, KeyError):
        raise InputError("That is an AutoTVM job. Fetch its log with job_log.") from None
    if records := contents[folder / DATABASE_FILES[1]].count(b"\n"):
        try:
            folder.mkdir(exist_ok=True)
            replace(contents)
        except OSError as error:
            raise TuneHubError(
                f"Cannot write into {folder}: {error.strerror}. The records are in the store: "
                "fetch them again into another folder."
            ) from None
    return records
