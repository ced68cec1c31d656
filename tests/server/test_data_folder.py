"""The data folder: where it is, who can read it, and the copy that an upgrade keeps."""

import contextlib
import lzma
import os
import resource
import sqlite3
import stat

import pytest

from tests.support.record_store import STORES
from tunehub_apply import applying
from tunehub_core.errors import InputError
from tunehub_core.runtime.settings import Settings
from tunehub_server.errors import StoreError
from tunehub_server.store import database
from tunehub_server.store.schema import script_from
from tunehub_worker.settings import WorkerSettings


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def old_store(folder):
    folder.mkdir(exist_ok=True)
    path = folder / "tunehub.db"
    path.write_bytes(lzma.decompress((STORES / "format-2/tunehub.db.xz").read_bytes()))
    return path


def content(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        marks = [db.execute(f"PRAGMA {n}").fetchone() for n in ("user_version", "application_id")]
        return marks, sorted(db.iterdump())


def copies(folder):
    return sorted(folder.glob("tunehub-format-*"))


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")]
    return {str(p.relative_to(folder)) for p in paths if stat.S_IMODE(p.stat().st_mode) & 0o077}


def test_any_command_keeps_a_copy_of_an_old_store_and_says_where(cluster):
    before = content(old_store(cluster.data_dir))

    done = cluster.run("jobs")

    (copy,) = copies(cluster.data_dir)
    assert (done.returncode, str(copy) in done.stderr) == (0, True)
    assert content(copy) == before != content(cluster.data_dir / "tunehub.db")


def test_a_failed_upgrade_changes_nothing_and_no_copy_is_ever_replaced(tmp_path, monkeypatch):
    store = old_store(tmp_path)
    before = content(store)
    with monkeypatch.context() as patch:
        patch.setattr(database, "script_from", lambda *at: f"{script_from(*at)} DROP TABLE missing")
        for _ in range(2):
            with pytest.raises(StoreError):
                database.Database(store)
    assert content(store) == before
    (first,) = copies(tmp_path)

    # The old release goes on with the store, and its newest write is only in the -wal file.
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as old:
        old.execute("INSERT INTO kernels VALUES ('later', '')")
        later = content(store)
        database.Database(store).close()
    database.Database(store).close()

    (second,) = set(copies(tmp_path)) - {first}
    assert (content(first), content(second)) == (before, later)


def test_with_no_room_for_the_copy_there_is_no_upgrade(tmp_path):
    store = old_store(tmp_path)
    before, usual = content(store), resource.getrlimit(resource.RLIMIT_FSIZE)

    resource.setrlimit(resource.RLIMIT_FSIZE, (store.stat().st_size // 4, usual[1]))
    try:
        with pytest.raises(StoreError, match="not upgraded until a copy is kept"):
            database.Database(store)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    assert content(store) == before
    assert [path.name for path in tmp_path.iterdir()] == ["tunehub.db"]


def test_an_existing_folder_and_all_in_it_become_their_owners_alone(cluster):
    folder = cluster.data_dir
    (folder / "monday").write_bytes(old_store(folder).read_bytes())
    (folder / "private").mkdir()
    for name in ("lock", "last-device.json", "private/server.log"):
        (folder / name).touch()

    cluster.start_server()
    database.back_up(folder, cluster.folder / "backup.db")

    assert (folder / "tunehub.db-wal").exists()
    assert open_to_others(folder) == open_to_others(cluster.folder / "backup.db") == set()


def test_in_a_folder_with_other_uses_only_our_files_are_touched(cluster):
    theirs = ["notes.txt", "models/resnet.onnx", "models/download.part"]
    (cluster.data_dir / "models").mkdir(parents=True)
    for name in theirs:
        (cluster.data_dir / name).touch()

    assert cluster.run("jobs").returncode == 0

    assert open_to_others(cluster.data_dir) == {".", "models", *theirs}


def test_a_tilde_in_an_option_is_the_home_folder(cluster):
    home = cluster.folder / "home"

    assert cluster.run("jobs", "--data-dir=~/x", HOME=home).returncode == 0
    done = cluster.run("backup", "~/copy.db", HOME=home, TUNEHUB_DATA_DIR="~/x")

    assert not (cluster.folder / "~").exists()
    assert (done.returncode, (home / "copy.db").exists()) == (0, True)
    assert open_to_others(home / "x") == set()


def test_a_tilde_in_any_setting_is_the_home_folder(tmp_path, monkeypatch):
    names = ["data_dir", "cache_dir", "python", "wheels", "health_file", "cc"]
    (tmp_path / "x").mkdir()
    (tmp_path / "token").write_text("secret")
    variables = {f"TUNEHUB_{name.upper()}": "~/x" for name in [*names, "key"]}
    for name, value in (variables | {"HOME": tmp_path, "TUNEHUB_TOKEN_FILE": "~/token"}).items():
        monkeypatch.setenv(name, str(value))

    settings = WorkerSettings.load()

    assert {getattr(settings, name) for name in names} == {tmp_path / "x"}
    assert (settings.key, Settings.load().secret("token")) == ("~/x", "secret")
    assert applying._cache() == tmp_path / "x"


def test_a_secrets_file_is_utf_8_or_the_error_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNEHUB_TOKEN_FILE", str(tmp_path / "token"))
    (tmp_path / "token").write_text("secret\r\n", encoding="utf-8-sig")
    assert Settings.load().secret("token") == "secret"

    (tmp_path / "token").write_text("secret\r\n", encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        Settings.load().secret("token")
