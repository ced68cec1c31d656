"""What one store hands to another, so that records stay verified. Both run the same release."""

from typing import Literal

from pydantic import BaseModel, Field

from tunehub_core.rounds import Name, Task
from tunehub_core.targets.devices import Device
from tunehub_core.trials import Record, Seconds, Trial


class VerifiedTask(BaseModel):
    """A task with its records, and with its fastest trials, which later jobs build on."""

    device: Device
    tvm_version: Name
    template_version: int
    task: Task
    records: list[Record] = Field(min_length=1)
    fallback: Record | None
    fallback_seconds: Seconds | None
    note: str | None = Field(max_length=4000)
    trials: list[Trial]


class Receipt(BaseModel):
    outcome: Literal["published", "known", "refused"] = Field(
        description="`known` if the server has a record that is as fast."
    )
    reason: str | None = None
