"""Tells whether a device's shared log may have changed. Triggers keep the count."""

from tunehub_server.store import sql
from tunehub_server.store.database import Db


def of_log(db: Db, device: str) -> int:
    return sql.value(db, "SELECT revision FROM log_revisions WHERE device = ?", device) or 0
