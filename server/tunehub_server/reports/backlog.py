"""How much work waits for each device.

Redis holds at most one round for each worker, so its length says nothing. Tasks are counted.
"""

from pydantic import BaseModel, Field

from tunehub_server.store import summaries
from tunehub_server.store.database import Db


class DeviceBacklog(BaseModel):
    device: str
    waiting: int = Field(description="Tasks that a job needs, and that no worker has now.")
    running: int = Field(description="Tasks that a worker has now.")


class Backlog(BaseModel):
    devices: list[DeviceBacklog]
    unplaced: int = Field(description="Workloads that no worker can serve yet.")


def backlog(db: Db) -> Backlog:
    devices = [DeviceBacklog(device=d, waiting=w, running=r) for d, w, r in summaries.backlog(db)]
    return Backlog(devices=devices, unplaced=summaries.unplaced_workloads(db))
