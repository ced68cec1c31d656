"""Says what a job would be made of, without making one."""

from pydantic import BaseModel, Field

from tunehub_core.build_output import Remark
from tunehub_core.messages import JobRequest
from tunehub_server.intake.requests import read_request


class Recognised(BaseModel):
    label: str
    target: str | None
    line: int | None
    reason: str | None = Field(description="Why it cannot be tuned, if it cannot.")


class Inspection(BaseModel):
    workloads: list[Recognised]
    remarks: list[Remark]


def inspect(text: bytes, target: str | None) -> Inspection:
    found, remarks = read_request(JobRequest(target=target), text)
    workloads = [Recognised.model_validate(workload, from_attributes=True) for workload in found]
    return Inspection(workloads=workloads, remarks=remarks)
