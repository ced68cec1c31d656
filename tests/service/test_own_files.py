"""Records that TuneHub did not write are never lost, and its own output can be written again."""

import io
import json
import zipfile

import pytest

import tunehub
from tests.support.logged import dense_line
from tunehub import _files
from tunehub_core.logs.autotvm_log import log_line
from tunehub_core.trials import DATABASE_FILES, Candidate

OWN = dense_line("dense_pack.x86", "llvm", 0.1)


def ours(seconds):
    candidate = Candidate(template="t", config=[["n", "ot", 1]])
    return log_line(["t"], "llvm", candidate, seconds, tvm_version="0.19.0")


def database(seconds, **style):
    entries = [["123", "module"], [0, [[], [seconds], {}, []]]]
    return {n: json.dumps(e, **style) + "\n" for n, e in zip(DATABASE_FILES, entries, strict=True)}


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return stream.getvalue()


def contents(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*") if path.is_file()}


def test_our_own_log_is_replaced_also_through_a_link(tmp_path):
    (log := tmp_path / "a.log").touch()
    (link := tmp_path / "link").symlink_to(log)

    for seconds, path in enumerate([log, link, log], 1):
        _files.check_writable(path)
        _files.write_log(path, ours(seconds))

    assert contents(tmp_path) == {"a.log": ours(3), "link": ours(3)}


@pytest.mark.parametrize("text", [OWN, ours(1) + OWN, "print('a script')\n", "[" * 10**5])
def test_a_file_of_the_users_is_refused(tmp_path, text):
    (log := tmp_path / "a.log").write_text(text)

    with pytest.raises(tunehub.InputError, match="did not write"):
        _files.check_writable(log)
    with pytest.raises(tunehub.InputError, match="did not write"):
        _files.write_log(log, ours(2))
    assert log.read_text() == text


@pytest.mark.parametrize("changed", [ours(1) + OWN, ours(1).replace('"ot", 1', '"ot", 2')])
def test_our_log_is_the_users_once_it_is_changed(tmp_path, changed):
    _files.write_log(log := tmp_path / "a.log", ours(1))
    log.write_text(changed)

    with pytest.raises(tunehub.InputError):
        _files.write_log(log, ours(2))
    assert log.read_text() == changed


def test_output_that_came_without_its_receipt_is_replaced_and_kept(tmp_path):
    old = database(1) | {"a.log": ours(1)}
    for name, text in old.items():
        (tmp_path / name).write_text(text)

    for seconds in (2, 3):
        _files.write_log(tmp_path / "a.log", ours(seconds))
        _files.unpack_database(zipped(database(seconds)), tmp_path)

    now = contents(tmp_path)
    copies = {name.rsplit(".", 2)[0]: now.pop(name) for name in [*now] if name.endswith(".old")}
    assert (now, copies) == (database(3) | {"a.log": ours(3)}, old)


def test_a_database_that_tvm_wrote_or_added_to_is_refused(tmp_path):
    theirs = database(1, separators=(",", ":"))
    _files.unpack_database(zipped(database(1)), added := tmp_path / "added")
    (own := tmp_path / "own").mkdir()

    for folder in (added, own):
        for name, text in theirs.items():
            with (folder / name).open("a") as file:
                file.write(text)
        before = contents(folder)
        with pytest.raises(tunehub.InputError):
            _files.check_writable(folder, folder=True)
        with pytest.raises(tunehub.InputError):
            _files.unpack_database(zipped(database(2)), folder)
        assert contents(folder) == before


TWO_TARGETS = "".join(
    f"Cannot find tuning records for: target={target} key=('dense_pack.x86', "
    "('TENSOR', (4, 32), 'float32'), ('TENSOR', (16, 32), 'float32'), None, 'float32')\n"
    for target in ("llvm", "llvm -mcpu=haswell")
)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("tuned.log", ["dense:4x32,16x32"]),
        ("tuned.llvm-haswell.log", ["-"]),
        (DATABASE_FILES[1], ["dense:4x32,16x32", "--engine", "metaschedule", "-o", "."]),
    ],
)
def test_tune_refuses_before_it_tunes(cluster, name, arguments):
    (cluster.folder / name).write_text(OWN if name.endswith(".log") else "[0,[[],[1],{},[]]]\n")
    before = contents(cluster.folder)

    done = cluster.run("tune", *arguments, "--trials", 1, stdin=TWO_TARGETS.encode())

    assert (done.returncode, contents(cluster.folder)) == (2, before)
    assert f"{name} holds something that TuneHub did not write" in done.stderr
    assert not cluster.data_dir.exists()
