"""A workload's trials in the order of their arrival, as columns, for plotting."""

import json

from pydantic import BaseModel, Field

from tunehub_server.errors import NotFound
from tunehub_server.store import jobs, results, tasks, trials, workloads
from tunehub_server.store.database import Db

_PAGE = 10_000


class TrialSeries(BaseModel):
    """Configs that were dropped before compiling are not trials of the budget, and are left out."""

    ms: list[float | None] = Field(description="Null for a trial that failed.")
    templates: list[str]
    errors: dict[str, str] = Field(description="The last error of each outcome in this page.")
    cursor: int = Field(description="Pass it as `after` to get what follows.")
    more: bool


def trial_series(db: Db, job_id: str, position: int, after: int) -> TrialSeries:
    found = workloads.of_job(db, jobs.get(db, job_id).id)
    if position >= len(found):
        raise NotFound(f"The job has {len(found)} workloads, counted from 0.")
    workload, rows = found[position], []
    if workload.task_id:
        figures = results.figures(db, workload.id, tasks.get(db, workload.task_id))
        page = trials.counted_since(db, workload.task_id, after, _PAGE)
        rows = list(results.as_they_were(figures, page))
    return TrialSeries(
        ms=[r.seconds * 1e3 if r.outcome == "ok" and r.seconds else None for r in rows],
        templates=[json.loads(row.candidate)["template"] for row in rows],
        errors={row.outcome: row.error for row in rows if row.error},
        cursor=rows[-1].id if rows else after,
        more=len(rows) == _PAGE,
    )
