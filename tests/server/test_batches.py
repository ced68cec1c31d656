import asyncio
import contextlib
import threading

import pytest

from tunehub_server.store.batches import Batches
from tunehub_server.store.database import Database


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Database(tmp_path / "store")) as database:
        yield database


def adding(name, then=lambda: None):
    def change(db):
        db.execute("INSERT INTO devices (name, description) VALUES (?, '')", (name,))
        then()
        return name

    return change


def stored(database):
    with database.read() as db:
        return [name for (name,) in db.execute("SELECT name FROM devices ORDER BY name")]


def together(database, *changes):
    async def write():
        batches = Batches(database)
        return await asyncio.gather(*map(batches.write, changes), return_exceptions=True)

    return asyncio.run(write())


def test_writes_that_come_together_are_committed_together(database):
    seen = []
    second = adding("b", lambda: seen.append(stored(database)))
    assert together(database, adding("a"), second) == ["a", "b"]
    assert seen == [[]]
    assert stored(database) == ["a", "b"]


def test_a_write_that_fails_leaves_nothing_and_takes_no_other_with_it(database):
    first, failed, last = together(database, adding("a"), adding("b", lambda: 1 / 0), adding("c"))
    assert (first, type(failed), last) == ("a", ZeroDivisionError, "c")
    assert stored(database) == ["a", "c"]


def test_the_loop_goes_on_while_another_writer_has_the_store(database):
    begun, done = threading.Event(), threading.Event()

    def hold():
        with database.write():
            begun.set()
            done.wait(30)

    async def write():
        batches = Batches(database)
        abandoned, kept = (asyncio.create_task(batches.write(adding(name))) for name in "ab")
        await asyncio.sleep(0.05)
        assert stored(database) == []
        abandoned.cancel()
        done.set()
        assert await kept == "b"
        assert "b" in stored(database)

    holder = threading.Thread(target=hold)
    holder.start()
    begun.wait()
    asyncio.run(write())
    holder.join()
