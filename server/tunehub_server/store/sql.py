"""The statements that every table needs. A row is read as a NamedTuple of the columns it names."""

from collections.abc import Iterator
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

from tunehub_server.store.database import Db

Row = TypeVar("Row", bound=NamedTuple)


def stream(db: Db, kind: type[Row], source: str, *parameters: object) -> Iterator[Row]:
    """`source` is the query from its FROM on."""
    return starmap(kind, db.execute(f"SELECT {', '.join(kind._fields)} {source}", parameters))


def select(db: Db, kind: type[Row], source: str, *parameters: object) -> list[Row]:
    return list(stream(db, kind, source, *parameters))


def first(db: Db, kind: type[Row], source: str, *parameters: object) -> Row | None:
    return next(stream(db, kind, source, *parameters), None)


def value(db: Db, query: str, *parameters: object) -> Any:
    """The first column of the first row, or None if there is no row."""
    return next(db.execute(query, parameters), [None])[0]


def insert(db: Db, table: str, **values: object) -> int:
    """Gives the new row's number."""
    statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})"
    return db.execute(statement, values).lastrowid or 0


def update(db: Db, table: str, key: object, /, *, by: str = "id", **values: object) -> None:
    columns = ", ".join(f"{name} = ?" for name in values)
    db.execute(f"UPDATE {table} SET {columns} WHERE {by} = ?", (*values.values(), key))
