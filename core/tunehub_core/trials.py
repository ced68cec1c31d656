"""Templates, and what comes of measuring their configs."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

from tunehub_core.identity import digest

Engine = Literal["autotvm", "metaschedule", "relax"]
DEFAULT_ENGINE: Engine = "autotvm"
Seconds = Annotated[float, Field(gt=0, lt=1e6, allow_inf_nan=False)]

Config = list[Any]
"""`[name, kind, value]` for each knob, as an AutoTVM log has it."""

Source = tuple[str, str]
"""A function as MetaSchedule serializes it. It is code, so only a worker may send one."""

Outcome = Literal[
    "ok",
    "invalid",  # dropped before compiling, and not counted against the budget
    "build_failed",
    "build_timeout",
    "run_failed",
    "run_timeout",
    "too_fast",  # faster than the hardware can be, so the kernel did not run
    "killed_worker",
    "rejected",  # timed well, then failed verification
]

Check = Literal["picked", "reference", "schedule", "memory", "sanitizer", "retimed"]


class Knob(BaseModel):
    name: str
    kind: str
    values: list[Any]
    extent: int | None = Field(None, description="For a split, the length of the axis.")


class Template(BaseModel):
    key: list[Any] = Field(min_length=1)
    knobs: list[Knob]
    fallback: Config | None = Field(description="What it gives untuned, if TVM ever uses it so.")
    flop: float = Field(allow_inf_nan=False)

    @field_validator("key")
    @classmethod
    def _starts_with_a_name(cls, key: list[Any]) -> list[Any]:
        if not isinstance(key[0], str):
            raise ValueError("a key starts with the name of its template")
        return key

    @property
    def name(self) -> str:
        return str(self.key[0])


class Candidate(BaseModel):
    template: str
    config: Config
    index: int = Field(-1, ge=-1, lt=2**63, description="In the template's space, or -1.")

    @property
    def id(self) -> str:
        return digest([self.template, self.config])


class Trial(BaseModel):
    """One measured config."""

    candidate: Candidate
    outcome: Outcome
    seconds: Seconds | None = None
    error: str | None = Field(None, max_length=4000)


DATABASE_FILES = ("database_workload.json", "database_tuning_record.json")


class DatabaseEntry(BaseModel):
    """A record as MetaSchedule stores it, which only TVM can write."""

    workload: Source
    record: tuple[Any, Any, Any, Any] = Field(description="Trace, times, target and arguments.")


class Record(BaseModel):
    """A config that was verified, with the time that it took fused, in turns with the fallback."""

    candidate: Candidate
    seconds: Seconds
    checks: list[Check]
    is_fallback: bool = False
    entry: DatabaseEntry | None = None
