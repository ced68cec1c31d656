"""Devices, workers, and the server's own health and metrics."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest
from pydantic import BaseModel, Field

from tunehub_core.messages import DeviceStatus, Page, WorkerStatus
from tunehub_server.http.routes.dependencies import TheScheduler
from tunehub_server.reports.fleet import device_list, worker_list
from tunehub_server.scheduling.reviews import MOST_LAG_SECONDS
from tunehub_server.store import devices

router = APIRouter(tags=["fleet"])


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    queue: bool = Field(description="Whether the server reaches Redis.")
    store: bool = Field(description="False once the store has been found damaged.")
    scheduler: bool = Field(description="Whether scheduling keeps up.")
    scheduler_lag_seconds: float = Field(description="About one at most, when all is well.")


@router.get("/v1/devices")
def list_devices(scheduler: TheScheduler) -> Page[DeviceStatus]:
    """Every device that the store knows, with a worker now or not."""
    with scheduler.database.read() as db:
        return Page(items=device_list(db, scheduler.fleet))


@router.get("/v1/workers")
def list_workers(scheduler: TheScheduler) -> Page[WorkerStatus]:
    """The workers, and those that were lost within the last hour."""
    with scheduler.database.read() as db:
        return Page(items=worker_list(db, scheduler.fleet))


@router.get("/healthz", openapi_extra={"security": []})
def get_health(scheduler: TheScheduler) -> Health:
    """Needs no token. The server is degraded if any of its parts is not well."""
    with scheduler.database.read() as db:
        devices.get(db, "")  # fails if the store cannot be read
    lag = round(scheduler.lag_seconds, 1)
    parts = {
        "queue": not scheduler.queue.error,
        "store": not scheduler.database.damage,
        "scheduler": lag < MOST_LAG_SECONDS,
    }
    status: Literal["ok", "degraded"] = "ok" if all(parts.values()) else "degraded"
    return Health(status=status, scheduler_lag_seconds=lag, **parts)


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request) -> Response:
    """Metrics in Prometheus's text format, all named `tunehub_*`."""
    text = generate_latest(request.app.state.metrics)
    return Response(text, media_type="text/plain; version=0.0.4")
