"""Decides which round comes next, what it may measure, and when a workload is done."""

import secrets
import time
from collections import Counter

from tunehub_core.errors import InputError
from tunehub_core.rounds import Grant, ModelRoundKind, Reservation, RoundKind, queue_name
from tunehub_core.trials import Candidate
from tunehub_server.scheduling import budget, model_rounds, placement
from tunehub_server.store import devices, jobs, models, tasks, trials
from tunehub_server.store.database import Db, Row

# Another worker joins a task only if there are this many trials for each one on it.
_TRIALS_WORTH_A_ROUND = 3
_LEAST_TIME_SHARE = 0.01


def queue_of(task: Row) -> str:
    return queue_name(task["engine"], task["tvm_version"], task["device"])


class Planner:
    """Lives for one transaction."""

    def __init__(self, db: Db, live: Counter[str]) -> None:
        self._db, self._live = db, live

    def search_seconds(self, job: Row, task: Row) -> float:
        if job["time_limit"] is None:
            return budget.ROUND_SECONDS
        open_workloads = self._db.execute(
            "SELECT task_id, spent_seconds, budget_share, planned, plan_seconds, best_seconds "
            "FROM workloads JOIN tasks ON tasks.id = task_id WHERE job_id = ? AND open",
            (job["id"],),
        ).fetchall()
        workers = max(self._live[queue_of(task)], 1)
        held = model_rounds.seconds_for_check(self._db, job)
        return min(
            budget.seconds_left(job, task, open_workloads, workers, held), budget.ROUND_SECONDS
        )

    def trials_left(self, job: Row, task: Row) -> int:
        return budget.trials_left(task, job, models.budget_share(self._db, job["id"], task["id"]))

    def grant(self, round_: Row, reservation: Reservation) -> Grant:
        """Reserve as many of the candidates as are free and fit into the job's budget."""
        db, round_id = self._db, round_["id"]
        task = tasks.get(db, round_["task_id"])
        held = trials.reserved(db, task["id"])
        ours = {row["candidate_id"] for row in held if row["round_id"] == round_id}
        room = self.trials_left(jobs.get(db, round_["job_id"]), task) - len(held)
        for candidate in reservation.candidates:
            if room > 0 and trials.reserve(db, task["id"], round_id, candidate):
                ours.add(candidate.id)
                room -= 1
        news, cursor = trials.since(db, task["id"], reservation.cursor)
        return Grant(
            granted=[candidate.id for candidate in reservation.candidates if candidate.id in ours],
            taken=[
                Candidate.model_validate_json(row["candidate"])
                for row in held
                if row["round_id"] != round_id
            ],
            more=room > 0,
            trials=news,
            cursor=cursor,
        )

    def _wants_search(self, job: Row, task: Row) -> bool:
        return self.trials_left(job, task) > 0 and self.search_seconds(job, task) > 0

    def place(self, job: Row, strict: bool = False) -> None:
        """Find tasks for workloads that have none. `strict` raises where one would fail."""
        model_rounds.place(self._db, job, self._live, strict)
        rows = self._db.execute(
            "SELECT * FROM workloads WHERE job_id = ? AND open AND task_id IS NULL", (job["id"],)
        ).fetchall()
        places = devices.places(self._db) if rows else []
        if rows and (model := models.find(self._db, job["id"])):
            # What one TVM version has extracted, only that version can read.
            places = [place for place in places if place.queue == model["queue"]]
        bound = []
        for workload in rows:
            try:
                bound.append(placement.bind(self._db, job, workload, places, self._live))
            except InputError as error:
                if strict:
                    raise
                jobs.end_workload(self._db, workload, "failed", str(error))
        for task_id in filter(None, bound):
            self.settle(task_id)

    def settle(self, task_id: int) -> None:
        """End the workloads for which the task has gone far enough."""
        task = tasks.get(self._db, task_id)
        if not task["planned"]:
            return
        for workload in jobs.waiting_for_task(self._db, task_id):
            job = jobs.get(self._db, workload["job_id"])
            if placement.split_off_unplanned(self._db, workload):
                self.place(job)
            if tasks.is_confirmed(task) and not self._wants_search(job, task):
                kept = tasks.records(self._db, task_id)[0].is_fallback
                jobs.end_workload(self._db, workload, "fallback" if kept else "tuned", task["note"])

    def _next_kind(self, job: Row, task: Row, running: list[RoundKind]) -> RoundKind | None:
        if set(running) - {"search"}:
            return None
        if not task["planned"]:
            return "plan"
        if not self._wants_search(job, task):
            return None if running or tasks.is_confirmed(task) else "confirm"
        if running:
            # A job that has had enough must get its turn to confirm.
            others = (
                jobs.get(self._db, w["job_id"]) for w in jobs.waiting_for_task(self._db, task["id"])
            )
            room = self.trials_left(job, task) - len(trials.reserved(self._db, task["id"]))
            if room < _TRIALS_WORTH_A_ROUND * len(running) or not all(
                self._wants_search(j, task) for j in others
            ):
                return None
        return "search"

    def _next_round(
        self, job: Row, free: Counter[str], rounds: list[Row]
    ) -> tuple[RoundKind | ModelRoundKind, str, int | None] | None:
        """Its kind, its queue and its task."""
        if model := models.due(self._db, job["id"]):
            begun = any(r["job_id"] == job["id"] and r["task_id"] is None for r in rounds)
            if begun or free[model["queue"]] <= 0:
                return None
            return model_rounds.kind_of(model), model["queue"], None
        running: dict[int, list[RoundKind]] = {}
        for round_ in rounds:
            running.setdefault(round_["task_id"], []).append(round_["kind"])
        rows = self._db.execute(
            "SELECT t.*, w.spent_seconds, w.budget_share "
            "FROM workloads w JOIN tasks t ON t.id = w.task_id "
            "WHERE w.job_id = ? AND w.open ORDER BY w.id",
            (job["id"],),
        ).fetchall()

        def urgency(task: Row) -> tuple[int, bool, bool, float]:
            # Finish what is nearly done first: its winner then seeds the tasks that follow.
            share = task["budget_share"]
            searched = task["planned"] and not budget.trials_left(task, job, share)
            if job["time_limit"] and task["spent_seconds"] and not searched:
                searched = not self.search_seconds(job, task)
            spent = task["spent_seconds"] / max(share, _LEAST_TIME_SHARE)
            # A time limit can be divided only when every task's plan has shown what it costs.
            plan_first = job["time_limit"] and not task["planned"]
            return len(running.get(task["id"], [])), not plan_first, not searched, spent

        for task in sorted((row for row in rows if free[queue_of(row)] > 0), key=urgency):
            if kind := self._next_kind(job, task, running.get(task["id"], [])):
                return kind, queue_of(task), task["id"]
        return None

    def create_rounds(self) -> list[tuple[str, str]]:
        """One round for each worker that has none, to the job that has had least of late."""
        created: list[tuple[str, str]] = []
        rounds = self._db.execute("SELECT * FROM rounds").fetchall()
        free = self._live - Counter(round_["queue"] for round_ in rounds)
        candidates = jobs.open_jobs(self._db) if free else []
        while +free and candidates:
            load = Counter(round_["job_id"] for round_ in rounds)
            job = min(candidates, key=lambda job: load[job["id"]])
            candidates.remove(job)
            if not (choice := self._next_round(job, free, rounds)):
                continue
            kind, queue, task_id = choice
            round_ = self._db.execute(
                "INSERT INTO rounds (id, kind, queue, job_id, task_id, created_at) "
                "VALUES (?, ?, ?, ?, ?, ?) RETURNING *",
                (secrets.token_hex(8), kind, queue, job["id"], task_id, time.time()),
            ).fetchall()[0]
            self._db.execute("UPDATE jobs SET served_at = ? WHERE id = ?", (time.time(), job["id"]))
            rounds.append(round_)
            candidates.append(job)
            free[round_["queue"]] -= 1
            created.append((round_["queue"], round_["id"]))
        return created
