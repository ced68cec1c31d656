"""Devices, workers and the server's own health."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from tunehub_core.messages import DeviceStatus, Page, WorkerStatus
from tunehub_server.http.routes.dependencies import Hub
from tunehub_server.reports import jobs as views

router = APIRouter(tags=["fleet"])


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    queue: bool


@router.get("/v1/devices")
def list_devices(hub: Hub) -> Page[DeviceStatus]:
    """Every device that the store knows, with a worker now or not."""
    with hub.database.read() as db:
        return Page(items=views.device_list(db, hub.fleet))


@router.get("/v1/workers")
def list_workers(hub: Hub) -> Page[WorkerStatus]:
    """The workers, and those that were lost within the last hour."""
    with hub.database.read() as db:
        return Page(items=views.worker_list(db, hub.fleet))


@router.get("/healthz", openapi_extra={"security": []})
def get_health(hub: Hub) -> Health:
    """Needs no token. Without Redis the server is degraded: it takes jobs, and they wait."""
    with hub.database.read() as db:
        db.execute("SELECT 1 FROM devices LIMIT 1")
    return Health(status="degraded" if hub.queue.error else "ok", queue=not hub.queue.error)
