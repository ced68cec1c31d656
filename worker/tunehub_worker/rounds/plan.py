"""A plan round: finds an operator's templates."""

import time

from tunehub_core.rounds import PlanResult, PlanRound
from tunehub_engines.protocol import EngineCalls
from tunehub_worker.processes.children import ChildError, Refused
from tunehub_worker.processes.engine import PATIENT_SECONDS
from tunehub_worker.rounds.context import Context


def run(spec: PlanRound, context: Context) -> PlanResult:
    target, start = context.runner.build_target(spec.task.target), time.monotonic()
    try:
        planned = context.runner.engine.call(
            PATIENT_SECONDS, EngineCalls.plan, spec.task.subject, target
        )
    except ChildError as error:
        if not isinstance(error, Refused):
            context.runner.prove_after(error)
        raise
    return PlanResult.model_validate({**planned, "seconds": time.monotonic() - start})
