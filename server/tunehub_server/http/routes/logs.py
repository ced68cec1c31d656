"""Downloading and importing logs."""

import hashlib
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Response
from fastapi.responses import JSONResponse, PlainTextResponse, StreamingResponse

from tunehub_core.devices import DeviceName
from tunehub_core.errors import InputError
from tunehub_core.log_reading import ImportReport, read_log
from tunehub_core.trials import DEFAULT_ENGINE, Engine
from tunehub_server.exports import autotvm as logs
from tunehub_server.exports import metaschedule as databases
from tunehub_server.http.problems import documented
from tunehub_server.http.routes.dependencies import Hub, RawBody
from tunehub_server.store import imports, jobs

router = APIRouter(prefix="/v1", tags=["logs"], default_response_class=PlainTextResponse)

_LINES_PER_CHUNK = 500
_LOG_BODY = {"content": {"text/plain": {"schema": {"type": "string"}}}}
_ZIP = "application/zip"
_DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {_ZIP: {}}}, **documented(404, 409)}


@router.get("/jobs/{job_id}/log", responses=_DOWNLOAD)
def get_job_log(
    hub: Hub,
    job_id: str,
    trials: Annotated[
        Literal["best", "all"], Query(description="`all` is for analysis: trials are not verified.")
    ] = "best",
    target: Annotated[str | None, Query(description="Needed if the job has several.")] = None,
) -> Response:
    """The records of the job's resolved workloads: an AutoTVM log, or a zipped database."""
    with hub.database.read() as db:
        pairs = logs.job_workloads(db, job_id, target)
        if databases.is_format_of(jobs.get(db, job_id)["engine"]):
            if trials == "all":
                raise InputError("A database holds only verified records. Leave out trials=all.")
            return Response(databases.zipped(databases.job_files(db, pairs)), media_type=_ZIP)
        if trials == "best":
            return PlainTextResponse(logs.job_log(db, pairs))

    def chunks() -> Iterator[str]:
        with hub.database.read() as db:
            lines = logs.job_trials(db, pairs)
            while chunk := "".join(islice(lines, _LINES_PER_CHUNK)):
                yield chunk

    return StreamingResponse(chunks(), media_type="text/plain")


@router.get("/logs/{device}", responses={304: {"description": "Not modified"}, **_DOWNLOAD})
def get_device_log(
    hub: Hub,
    device: str,
    target: Annotated[str | None, Query(description="Only records tuned for this target.")] = None,
    engine: Engine = DEFAULT_ENGINE,
    tvm_version: Annotated[
        str | None, Query(description="For `metaschedule`, if the device has records of several.")
    ] = None,
    if_none_match: Annotated[str | None, Header()] = None,
) -> Response:
    """The shared log: the best record of every workload on a device.

    For `metaschedule` it is a zipped database.
    """
    with hub.database.read() as db:
        if databases.is_format_of(engine):
            files = databases.device_files(db, device, target, tvm_version)
            body, kind = databases.zipped(files), _ZIP
        else:
            body, kind = logs.device_log(db, device, target).encode(), "text/plain"
    tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    if tag in (if_none_match or ""):
        return Response(status_code=304, headers={"ETag": tag})
    return Response(body, media_type=kind, headers={"ETag": tag})


@router.post(
    "/logs",
    response_class=JSONResponse,
    responses=documented(413),
    openapi_extra={"requestBody": _LOG_BODY},
)
def import_log(
    hub: Hub,
    body: RawBody,
    device: Annotated[
        DeviceName | None, Query(description="For the records whose target has no -model.")
    ] = None,
) -> ImportReport:
    """Import an AutoTVM log. Its good records are kept, and its other lines are reported.

    Importing it again changes nothing. Send a log that is too large in pieces of whole lines.
    """
    report = ImportReport()
    records = read_log([body], report)
    # Workers wait while we write, so each batch is read first and then written by itself.
    while batch := list(islice(records, _LINES_PER_CHUNK)):
        with hub.database.write() as db:
            imports.add(db, batch, device, report)
    return report
