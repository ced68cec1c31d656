"""What routes ask FastAPI for."""

from typing import Annotated

from fastapi import Depends, Request

from tunehub_server.scheduling.scheduler import Scheduler


async def _scheduler(request: Request) -> Scheduler:
    scheduler: Scheduler = request.app.state.scheduler
    return scheduler


async def _body(request: Request) -> bytes:
    return await request.body()


TheScheduler = Annotated[Scheduler, Depends(_scheduler)]
RawBody = Annotated[bytes, Depends(_body)]
