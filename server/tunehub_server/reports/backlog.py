"""How much work waits for each device.

Redis holds at most one round for each worker, so its length says nothing. Tasks are counted.
"""

from pydantic import BaseModel, Field

from tunehub_server.store.database import Db


class DeviceBacklog(BaseModel):
    device: str
    waiting: int = Field(description="Tasks that a job needs, and that no worker has now.")
    running: int = Field(description="Tasks that a worker has now.")


class Backlog(BaseModel):
    devices: list[DeviceBacklog]
    unplaced: int = Field(description="Workloads that no worker can serve yet.")


_BY_DEVICE = """
WITH wanted AS (
    SELECT device, id IN (SELECT task_id FROM rounds WHERE worker NOTNULL AND task_id NOTNULL) held
    FROM tasks WHERE id IN (SELECT task_id FROM workloads WHERE open)
)
SELECT name AS device, TOTAL(NOT held) AS waiting, TOTAL(held) AS running
FROM devices LEFT JOIN wanted ON device = name GROUP BY name ORDER BY name
"""


def backlog(db: Db) -> Backlog:
    unplaced = db.execute("SELECT COUNT(*) FROM workloads WHERE open AND task_id IS NULL")
    return Backlog(
        devices=[DeviceBacklog(**row) for row in db.execute(_BY_DEVICE)],
        unplaced=unplaced.fetchone()[0],
    )
