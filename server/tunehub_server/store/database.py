"""Opens, migrates and copies the SQLite file, and hands out transactions."""

import asyncio
import contextlib
import filecmp
import itertools
import logging
import os
import queue
import sqlite3
import threading
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from tunehub_server.errors import StoreDamaged, StoreError
from tunehub_server.store.schema import APPLICATION_ID, FORMAT, MIGRATIONS, script_from

logger = logging.getLogger(__name__)

FILE_NAME = "tunehub.db"
_POLL_SECONDS = 0.002

Db = sqlite3.Connection


def _connect(path: Path, mode: str) -> Db:
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=30)
    # SQLite's own lower() knows only ASCII.
    db.create_function("casefold", 1, lambda text: text and text.casefold(), deterministic=True)
    return db


def _code(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


def lacks_room(error: Exception) -> bool:
    return _code(error).startswith(("SQLITE_FULL", "SQLITE_IOERR"))


def _is_damage(error: Exception) -> bool:
    # SQLite does not look inside a text, so Python is the first to notice a spoilt one.
    garbled = isinstance(error, sqlite3.OperationalError) and "decode to UTF-8" in str(error)
    return garbled or _code(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _damaged(path: Path, finding: object) -> StoreDamaged:
    return StoreDamaged(
        f"The store {path} is damaged ({finding!s:.80}). Keep that file, and start from a backup "
        "in another --data-dir, or from an empty one."
    )


def _version(db: Db, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    ours = db.execute("PRAGMA application_id").fetchone()[0] == APPLICATION_ID
    if not ours and db.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StoreError(f"{path} is not a TuneHub store. Choose another --data-dir.")
    if version > FORMAT:
        raise StoreError(
            f"{path} was written by a newer TuneHub (format {version}; this one reads up to "
            f"{FORMAT}). It was left untouched. "
            "Upgrade TuneHub, or choose another --data-dir."
        )
    if version not in (0, *MIGRATIONS, FORMAT):
        raise StoreError(
            f"{path} has format {version}, from between two releases. It was left untouched. "
            "Open it once with TuneHub's commit 67b75b5, as by `tunehub jobs --data-dir FOLDER`."
        )
    return version


class Database:
    """One writer at a time, and any number of readers beside it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._readers: queue.SimpleQueue[Db] = queue.SimpleQueue()
        self.damage: str | None = None
        """What to tell users, once SQLite has met a damaged page."""
        try:
            if path.exists():
                with contextlib.closing(_connect(path, "ro")) as db:
                    version = _version(db, path)
                if version in MIGRATIONS:
                    _keep_copy(path, version)
            self._writer = _connect(path, "rwc")
            self._migrate()
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"Cannot open {path}: {error}. Check its permissions and the free disk space; "
                "if it is damaged, restore a backup."
            ) from None

    def _migrate(self) -> None:
        self._writer.execute("PRAGMA journal_mode = WAL")
        # What is acknowledged survives a power cut.
        self._writer.execute("PRAGMA synchronous = FULL")
        if (version := _version(self._writer, self._path)) != FORMAT:
            # In one transaction, so that an interrupted upgrade leaves the store as it was.
            with self._writer:
                self._writer.executescript(f"BEGIN; {script_from(self._writer, version)}")
        self._writer.execute("PRAGMA foreign_keys = ON")

    @contextlib.contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if not _is_damage(error):
                raise
            damaged = _damaged(self._path, error)
            if not self.damage:
                logger.error("%s", damaged)
            self.damage = str(damaged)
            raise damaged from None

    @contextlib.contextmanager
    def write(self) -> Iterator[Db]:
        with self._lock, self._noting_damage(), self._writer:  # which commits, or rolls back
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    @contextlib.asynccontextmanager
    async def write_from_loop(self) -> AsyncIterator[Db]:
        """The event loop runs the statements, and waits neither for the lock nor for the disk.

        On a thread, each statement would trade the GIL with the loop, at more than its own cost.
        """
        # Polled, as a thread that waited for it could not be cancelled.
        while not self._lock.acquire(blocking=False):
            await asyncio.sleep(_POLL_SECONDS)
        try:
            with self._noting_damage():
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
                await asyncio.to_thread(self._writer.commit)
        finally:
            try:
                self._writer.rollback()
            finally:
                self._lock.release()

    @contextlib.contextmanager
    def read(self) -> Iterator[Db]:
        """A snapshot, which no write changes while it is open."""
        try:
            db = self._readers.get_nowait()
        except queue.Empty:
            db = _connect(self._path, "ro")
        db.execute("BEGIN")
        try:
            with self._noting_damage():
                yield db
        finally:
            db.rollback()
            self._readers.put(db)

    def close(self) -> None:
        while not self._readers.empty():
            self._readers.get().close()
        with self._lock:
            self._writer.close()


def _check(source: Path) -> None:
    """Copying does not notice all damage, and a damaged copy must not pass for a backup."""
    try:
        with contextlib.closing(_connect(source, "ro")) as db:
            finding = db.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.Error as error:
        if _is_damage(error):
            raise _damaged(source, error) from None
        raise StoreError(f"Cannot read {source}: {error}. Check its permissions.") from None
    if finding != "ok":
        raise _damaged(source, finding.splitlines()[-1])


def _copy(source: Path, destination: Path, partial: Path) -> None:
    _check(source)
    try:
        partial.unlink(missing_ok=True)
        partial.touch(0o600, exist_ok=False)
        with contextlib.closing(_connect(source, "ro")) as db:
            db.execute("VACUUM INTO ?", (str(partial.absolute()),))
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(destination)
    except (sqlite3.Error, OSError) as error:
        if _is_damage(error):
            raise _damaged(source, error) from None
        raise StoreError(
            f"Cannot write {destination}: {error}. Check that its folder exists and has room."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def back_up(data_dir: Path, destination: Path) -> None:
    """Copy the store as it is at one moment, whether or not a server is using it."""
    source = data_dir / FILE_NAME
    if not source.exists():
        raise StoreError(f"There is no store in {data_dir}. Give the server's --data-dir.")
    if destination.exists():
        raise StoreError(f"{destination} exists. Name a new file, or remove that one first.")
    _copy(source, destination, destination.with_name(f".{destination.name}.{os.getpid()}"))


def _keep_copy(source: Path, version: int) -> None:
    """For the release that wrote the store, which cannot open it once it is migrated."""
    fresh = source.with_name(f".{source.name}.copy")
    try:
        _copy(source, fresh, fresh.with_suffix(".part"))
    except StoreError as error:
        raise StoreError(
            f"{source} is of an older release, and is not upgraded until a copy is kept. {error}"
        ) from None
    # An earlier copy is never replaced. An upgrade that keeps failing must not pile them up.
    endings = itertools.chain([""], (f".{number}" for number in itertools.count(2)))
    for ending in endings:
        kept = source.with_name(f"{source.stem}-format-{version}{ending}.db")
        if not kept.exists() or filecmp.cmp(fresh, kept, shallow=False):
            break
    fresh.replace(kept)
    folder = os.open(source.parent, os.O_RDONLY)
    os.fsync(folder)  # or a power cut could keep the migration and lose the copy's name
    os.close(folder)
    logger.warning("Upgrading the store. A copy that the older release opens is kept: %s", kept)
