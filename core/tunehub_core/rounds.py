"""What the server and its workers say to each other."""

from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, Field

from tunehub_core.devices import Device
from tunehub_core.lessons import Lesson
from tunehub_core.messages import BuildSetting, ModelCheck
from tunehub_core.operators import Kernel, Tunable
from tunehub_core.trials import Candidate, Config, Engine, Record, Seconds, Source, Template, Trial

ROUND_FUNCTION = "tunehub_worker.run_round"
"""The only function name that a worker accepts from the queue. Its argument is a round's id."""

HEARTBEAT_SECONDS = 1.0

RoundKind = Literal["plan", "search", "confirm"]
ModelRoundKind = Literal["extract", "check"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}$")]
Serial = Annotated[int, Field(ge=0, lt=2**63)]


def queue_name(engine: str, tvm_version: str, device: str) -> str:
    return f"tunehub-{engine}-{tvm_version}-{device}"


class Hello(BaseModel):
    id: Name
    device: Device
    engines: dict[Engine, Name] = Field(description="The TVM version of each engine served.")


class Welcome(BaseModel):
    redis_url: str


class Heartbeat(BaseModel):
    round: Name | None = Field(None, description="The round in which the worker is getting on.")
    error: str | None = Field(None, max_length=4000)
    sick: bool = Field(False, description="Whether it takes no rounds until `error` is mended.")


class HeartbeatReply(BaseModel):
    stop: bool = Field(description="Whether the round is no longer wanted.")


class Claim(BaseModel):
    worker: Name


class Task(BaseModel):
    """One operator, over all its templates, for one target on one device."""

    id: Serial
    engine: Engine
    target: str
    operator: Tunable
    source: Source | None = Field(None, description="The code of a kernel.")
    templates: list[Template] = Field([], description="The first is TVM's default.")

    @property
    def subject(self) -> dict[str, Any]:
        """The operator as an engine takes it."""
        return self.operator.model_dump() | ({"source": self.source} if self.source else {})


class Round(BaseModel):
    id: str
    kind: RoundKind
    job: str
    task: Task
    seconds: float = Field(
        description="How long it may start new candidates. Zero once the time is up."
    )
    trials: list[Trial] = []
    cursor: Serial = Field(0, description="Marks the end of `trials`, for asking what is new.")
    seeds: list[Candidate] = Field([], description="Winners of similar tasks, the nearest first.")
    lessons: list[Lesson] = []
    records: list[Record] = Field([], description="What is published now.")


class ModelRound(BaseModel):
    """A round on a job's whole model, which belongs to no task. The file is fetched apart."""

    id: str
    kind: ModelRoundKind
    job: str
    engine: Engine
    target: str
    inputs: dict[str, list[int]]
    more_inputs: list[dict[str, list[int]]] = []
    log: str | dict[str, str] = Field(description="What a check builds with: a text, or files.")


class ImportRound(BaseModel):
    """A record from a user's log, to be built and checked."""

    id: str
    kind: Literal["import"]
    job: str = Field("", description="It has none.")
    target: str
    operator: Tunable
    key: list[Any]
    config: Config


AnyRound = Round | ModelRound | ImportRound


class Extracted(BaseModel):
    """A workload of a model: the key that TVM asked for, or a kernel with its code."""

    key: list[Any] = []
    kernel: Kernel | None = None
    source: Source | None = None
    seconds: float = Field(ge=0, lt=1e6, description="What it takes of one untuned run.")


class Delivery(BaseModel):
    worker: Name
    trials: list[Trial]


class Reservation(BaseModel):
    """Asks for the sole right to measure some candidates."""

    candidates: list[Candidate]
    cursor: Serial


class Grant(BaseModel):
    granted: list[str] = Field(description="Ids of the candidates that are this round's.")
    taken: list[Candidate] = Field(description="What other rounds are measuring.")
    more: bool = Field(description="Whether the budget has room for further candidates.")
    trials: list[Trial] = Field(description="What was stored since the cursor.")
    cursor: Serial


class Rejection(BaseModel):
    candidate: Candidate
    reason: str = Field(max_length=4000)


class RoundResult(BaseModel):
    """How a round ended. An empty one only hands the task back."""

    templates: list[Template] = []
    plan_seconds: Seconds | None = None
    exhausted: bool = Field(False, description="Whether no config is left to try.")
    records: list[Record] = []
    fallback: Record | None = None
    rejections: list[Rejection] = []
    fallback_seconds: Seconds | None = None
    extracted: list[Extracted] | None = None
    rewritten: list[Annotated[str, Field(max_length=1000)]] = []
    model_notes: list[Annotated[str, Field(max_length=2000)]] = []
    build_settings: list[BuildSetting] = []
    check: ModelCheck | None = None
    more_checks: list[ModelCheck] = []
    built: bool = Field(False, description="Whether an imported record passed.")
    refusal: str | None = Field(None, max_length=4000, description="Why one must not be served.")
    note: str | None = Field(None, max_length=4000)
    error: str | None = Field(None, max_length=8000)
    permanent: bool = Field(
        False,
        description="Whether trying again would give the same error.",
        validation_alias=AliasChoices("permanent", "hopeless"),  # as older workers send it
    )
