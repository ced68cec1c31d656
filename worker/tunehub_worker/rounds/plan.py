"""A plan round: finds an operator's templates."""

import time

from tunehub_core.rounds import RoundResult
from tunehub_engines.protocol import EngineCalls
from tunehub_worker.processes.engine import PATIENT_SECONDS
from tunehub_worker.rounds.context import Context


def run(context: Context) -> RoundResult:
    operator, start = context.round.task.subject, time.monotonic()
    planned = context.runner.engine.call(
        PATIENT_SECONDS, EngineCalls.plan, operator, context.target
    )
    return RoundResult.model_validate({**planned, "plan_seconds": time.monotonic() - start})
