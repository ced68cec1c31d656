"""Says what a job would be made of, without making one."""

from pydantic import BaseModel, Field

from tunehub_core import limits
from tunehub_core.build_output import Remark
from tunehub_core.errors import InputError
from tunehub_core.layers import parse_layer
from tunehub_core.messages import JobRequest
from tunehub_core.operators import REGISTRY, Operator
from tunehub_server.intake.requests import read_request

# Not `looks_like_layer`, which "WARNING:autotvm:" passes too.
_LAYER_STARTS = tuple(f"{name}:".encode() for name in REGISTRY)
_LAYER_BYTES = 300


class Recognised(BaseModel):
    label: str
    target: str | None
    line: int | None
    reason: str | None = Field(description="Why it cannot be tuned, if it cannot.")


class Inspection(BaseModel):
    workloads: list[Recognised]
    remarks: list[Remark]
    layers: list[Operator] = Field(description="If the text is layers, submit these in its place.")


def _layers(text: bytes) -> list[Operator]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) > limits.WORKLOADS_PER_JOB:
        raise InputError(
            f"There are {len(lines)} layers, and the limit is {limits.WORKLOADS_PER_JOB}. "
            "Split them into several jobs."
        )
    if any(len(line) > _LAYER_BYTES for line in lines):
        raise InputError("A line is too long to be a layer. Give one layer on each line.")
    return [parse_layer(line.decode(errors="replace")) for line in lines]


def inspect(text: bytes, target: str | None) -> Inspection:
    """The text is build output, or one layer on each line."""
    layers = _layers(text) if text.lstrip().startswith(_LAYER_STARTS) else []
    found, remarks = read_request(
        JobRequest(target=target, workloads=layers), None if layers else text
    )
    workloads = [Recognised.model_validate(workload, from_attributes=True) for workload in found]
    return Inspection(workloads=workloads, remarks=remarks, layers=layers)
