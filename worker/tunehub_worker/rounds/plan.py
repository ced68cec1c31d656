"""A plan round: finds an operator's templates."""

import time

from tunehub_core.rounds import RoundResult
from tunehub_engines.protocol import EngineCalls
from tunehub_worker.processes.children import ChildError, Refused
from tunehub_worker.processes.engine import PATIENT_SECONDS
from tunehub_worker.rounds.context import Context


def run(context: Context) -> RoundResult:
    operator, start = context.round.task.subject, time.monotonic()
    try:
        planned = context.runner.engine.call(
            PATIENT_SECONDS, EngineCalls.plan, operator, context.target
        )
    except ChildError as error:
        if not isinstance(error, Refused):
            context.runner.prove_after(error)
        raise
    return RoundResult.model_validate({**planned, "plan_seconds": time.monotonic() - start})
