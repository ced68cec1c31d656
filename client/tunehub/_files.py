"""Writes logs and databases. A failure leaves the old files as they were.

Only TuneHub's own output is ever replaced. A hidden receipt beside each file lists the checksums
of what was written there, which tells that output from records that someone has added or changed.
"""

import glob
import hashlib
import io
import json
import logging
import os
import re
import zipfile
from collections.abc import Collection
from pathlib import Path

from tunehub_apply.files import replace
from tunehub_core.errors import InputError, TuneHubError
from tunehub_core.targets import parse_target
from tunehub_core.trials import DATABASE_FILES

logger = logging.getLogger("tunehub")


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.tunehub")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksums_written(path: Path) -> list[str]:
    return _receipt(path).read_text(errors="replace").split() if _receipt(path).exists() else []


def _has_our_form(path: Path, line: bytes) -> bool:
    """TVM writes a database with no spaces, and a log with the duration of each trial."""
    try:
        entry = json.loads(line)
        if path.name in DATABASE_FILES:
            return json.dumps(entry).encode() == line
        if "knobs" in entry:
            return list(entry) == ["workload", "kernel", "version", "knobs", "seconds"]
        return bool(entry["result"][2] == 0)
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def _refuse_unless_ours(path: Path) -> None:
    if not path.is_file():
        return
    try:
        content, written = path.read_bytes(), _checksums_written(path)
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Write to another place, as with -o."
        ) from None
    if not content.strip() or _checksum(content) in written:
        return
    # A log that was checked out or copied comes without its receipt.
    if written or not all(_has_our_form(path, line) for line in content.splitlines()):
        raise InputError(
            f"{path} holds something that TuneHub did not write there, and is left as it is. "
            "Write to another place, as with -o, or move it away."
        )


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
    for file in [path / name for name in DATABASE_FILES] if folder else [path]:
        _refuse_unless_ours(_followed(file))


def named_for(output: Path, target: str) -> Path:
    """Where one of several targets' logs goes."""
    name = "-".join(re.findall(r"[A-Za-z0-9_]+", re.sub(r"-\w+=", "", target)))
    return output.with_stem(f"{output.stem}.{name}")


def check_output(output: Path, targets: Collection[str], folder: bool = False) -> None:
    """Each place that a log for these targets may go to, as the job can spell them otherwise."""
    check_writable(output, folder)
    for kind in {parse_target(target).kind for target in targets if len(targets) > 1}:
        pattern = f"{glob.escape(output.stem)}.{kind}*{glob.escape(output.suffix)}"
        for path in output.parent.glob(pattern):
            if path.is_dir() == folder:
                check_writable(path, folder)


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def _keep_copies(old: dict[Path, bytes]) -> None:
    """Their names share a mark, as a database's files belong together."""
    mark = _checksum(b"".join(old.values()))[:8]
    copies = {path.with_name(f"{path.name}.{mark}.old"): content for path, content in old.items()}
    replace(copies)
    for copy in copies:
        logger.warning("The earlier records may have been edited, so they are kept in %s.", copy)


def _replace_records(contents: dict[Path, bytes]) -> None:
    contents = {_followed(path): content for path, content in contents.items()}
    for path in contents:
        _refuse_unless_ours(path)
    old = {path: path.read_bytes() for path in contents if path.is_file()}
    changed = [path for path in old if old[path].strip() and old[path] != contents[path]]
    if not all(map(_checksums_written, changed)):
        _keep_copies(old)
    # A receipt only grows, and comes first, so it holds if we are killed or another command writes.
    for path, content in contents.items():
        new = {_checksum(content), _checksum(old.get(path, content))}
        with _receipt(path).open("a") as receipt:
            receipt.writelines(f"{line}\n" for line in sorted(new - {*_checksums_written(path)}))
    replace(contents)


def write_log(path: Path, text: str) -> None:
    try:
        # A device such as /dev/stdout is written to, not replaced.
        if path.exists() and not path.is_file():
            path.write_bytes(text.encode())
        else:
            _replace_records({path: text.encode()})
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
        raise InputError("That job has a log, and no database. Fetch it with job_log.") from None
    if records := contents[folder / DATABASE_FILES[1]].count(b"\n"):
        try:
            folder.mkdir(exist_ok=True)
            _replace_records(contents)
        except OSError as error:
            raise TuneHubError(
                f"Cannot write into {folder}: {error.strerror}. The records are in the store: "
                "fetch them again into another folder."
            ) from None
    return records
