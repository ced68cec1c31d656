"""Every change to the store goes through here, and is followed by the rounds it makes possible."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from typing import BinaryIO

from tunehub_core import rounds
from tunehub_core.messages import JobRequest, ModelOptions
from tunehub_core.onnx_outline import input_shapes
from tunehub_server.errors import Conflict, NotFound
from tunehub_server.intake.requests import read_request
from tunehub_server.scheduling import model_rounds, task_rounds
from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.scheduling.planner import Planner
from tunehub_server.scheduling.round_queue import RoundQueue
from tunehub_server.store import devices, jobs, model_files, models, trials
from tunehub_server.store.batches import Batches
from tunehub_server.store.database import Database, Db, Row

logger = logging.getLogger(__name__)

# A round that is this old, unclaimed and not in Redis, was lost on the way.
_REQUEUE_SECONDS = 1


def _round(db: Db, round_id: str) -> Row:
    row: Row | None = db.execute("SELECT * FROM rounds WHERE id = ?", (round_id,)).fetchone()
    if row is None:
        raise NotFound("This round is over. Take the next one from the queue.")
    return row


class Scheduler:
    def __init__(
        self,
        database: Database,
        fleet: Fleet,
        queue: RoundQueue,
        transient: bool,
        resume: bool = False,
    ) -> None:
        self.database, self.fleet, self.queue = database, fleet, queue
        self._transient, self._batches = transient, Batches(database)
        with database.write() as db:
            for job in jobs.open_jobs(db):
                if job["transient"] and not resume:
                    jobs.cancel(db, job["id"])
            model_files.drop_unfinished(db)
        self._sweep()

    def _sweep(self) -> None:
        # In a transaction of its own: one that is rolled back would still need its files.
        with self.database.write() as db:
            model_files.sweep(db)

    def _planner(self, db: Db) -> Planner:
        return Planner(db, self.fleet.live_by_queue())

    @contextlib.contextmanager
    def _change(self) -> Iterator[tuple[Db, Planner]]:
        with self.database.write() as db:
            planner = self._planner(db)
            yield db, planner
            created = planner.create_rounds()
        self._enqueue(created)

    def _enqueue(self, created: list[tuple[str, str]]) -> None:
        # While Redis is away, requests do not wait for it: `tick` keeps trying.
        if created and not self.queue.error:
            self.queue.ensure(created)

    def submit(self, request: JobRequest, text: bytes | None, idempotency_key: str | None) -> str:
        workloads, remarks = read_request(request, text)
        if text is not None:
            request = request.model_copy(update={"build_output": text.decode("latin-1")})
        with self._change() as (db, planner):
            if job_id := jobs.repeated(db, idempotency_key, request):
                return job_id
            job_id = jobs.create(db, request, remarks, idempotency_key, self._transient)
            jobs.add_workloads(db, job_id, workloads)
            planner.place(jobs.get(db, job_id), strict=True)
        logger.info("Took a job of %d workloads", len(workloads), extra={"job": job_id})
        return job_id

    def submit_model(
        self, options: ModelOptions, upload: model_files.Upload, idempotency_key: str | None
    ) -> str:
        outline = upload.finish()
        shapes = input_shapes(outline, options.input_shape)
        request = models.ModelRequest(**dict(options), digest=upload.digest)
        with self._change() as (db, planner):
            if job_id := jobs.repeated(db, idempotency_key, request):
                return job_id
            job_id = jobs.create(db, request, [], idempotency_key, self._transient)
            models.add(db, job_id, request, upload.size, outline.nodes.total(), shapes)
            upload.keep(db)
            planner.place(jobs.get(db, job_id), strict=True)
        logger.info("Took a model of %d nodes", outline.nodes.total(), extra={"job": job_id})
        return job_id

    def open_model(self, round_id: str) -> BinaryIO:
        with self.database.read() as db:
            if model := models.find(db, _round(db, round_id)["job_id"]):
                with contextlib.suppress(FileNotFoundError):
                    return model_files.path(db, model["digest"]).open("rb")
        raise NotFound("This round has no model. Take the next one from the queue.")

    def cancel(self, job_id: str) -> None:
        with self._change() as (db, _):
            jobs.cancel(db, job_id)
        self._sweep()

    def register(self, hello: rounds.Hello) -> None:
        with self.database.write() as db:
            devices.register(db, hello)
        self.fleet.join(hello)
        logger.info("Worker %s has joined with %s", hello.id, hello.device.name)
        with self._change() as (db, planner):
            for job in jobs.open_jobs(db):
                planner.place(job)

    def heartbeat(self, worker: str, beat: rounds.Heartbeat) -> rounds.HeartbeatReply:
        self.fleet.beat(worker, beat)
        with self.database.read() as db:
            wanted = db.execute("SELECT 1 FROM rounds WHERE id = ?", (beat.round,)).fetchone()
        return rounds.HeartbeatReply(stop=beat.round is not None and not wanted)

    async def claim(self, round_id: str, worker: str) -> rounds.Round | rounds.ModelRound:
        def change(db: Db) -> rounds.Round | rounds.ModelRound:
            round_ = _round(db, round_id)
            if round_["worker"] not in (None, worker):
                raise Conflict("Another worker has this round. Take the next one from the queue.")
            db.execute(
                "UPDATE rounds SET worker = ?, claimed_at = ? WHERE id = ?",
                (worker, time.time(), round_id),
            )
            if round_["task_id"] is None:
                return model_rounds.begin(db, round_)
            return task_rounds.begin(db, round_, self._planner(db))

        return await self._batches.write(change)

    async def reserve(self, round_id: str, reservation: rounds.Reservation) -> rounds.Grant:
        return await self._batches.write(
            lambda db: self._planner(db).grant(_round(db, round_id), reservation)
        )

    async def deliver(self, task_id: int, delivery: rounds.Delivery) -> None:
        stored = await self._batches.write(
            lambda db: sum(trials.add(db, task_id, t, delivery.worker) for t in delivery.trials)
        )
        self.fleet.count_trials(delivery.worker, stored)

    async def finish(self, round_id: str, result: rounds.RoundResult) -> None:
        def change(db: Db) -> tuple[Row, list[tuple[str, str]]]:
            round_, planner = _round(db, round_id), self._planner(db)
            db.execute("DELETE FROM rounds WHERE id = ?", (round_id,))
            if round_["task_id"] is None:
                model_rounds.apply(db, round_, result)
                planner.place(jobs.get(db, round_["job_id"]))
            else:
                task_rounds.apply(db, round_, result)
                planner.settle(round_["task_id"])
            return round_, planner.create_rounds()

        round_, created = await self._batches.write(change)
        await asyncio.to_thread(self._enqueue, created)
        if round_["task_id"] is None:
            await asyncio.to_thread(self._sweep)

    def tick(self) -> None:
        """Mend what time and crashes have done: lost rounds, lost queues and spent time limits."""
        with self._change() as (db, planner):
            open_rounds = {row["id"]: row for row in db.execute("SELECT * FROM rounds")}
            for round_id in self.fleet.lost_rounds(
                [id_ for id_, r in open_rounds.items() if r["worker"]]
            ):
                lost = open_rounds[round_id]
                about = {"job": lost["job_id"], "task": lost["task_id"]}
                logger.warning(
                    "Worker %s is lost, so its round moves on", lost["worker"], extra=about
                )
                cause = "Every worker that took it up died or hung. See their logs."
                if lost["task_id"] is None:
                    model_rounds.fail(db, lost["job_id"], cause, False)
                else:
                    task_rounds.fail(db, lost["task_id"], cause, False)
                trials.blame(db, round_id)
                db.execute("DELETE FROM rounds WHERE id = ?", (round_id,))
            for job in jobs.open_jobs(db):
                planner.place(job)
                if job["time_limit"] and job["started_at"]:
                    for workload in jobs.workloads(db, job["id"]):
                        if workload["open"] and workload["task_id"]:
                            planner.settle(workload["task_id"])
        self._sweep()
        due = time.time() - _REQUEUE_SECONDS
        unclaimed = [r for r in open_rounds.values() if not r["worker"] and r["created_at"] < due]
        self.queue.ensure([(round_["queue"], round_["id"]) for round_ in unclaimed])
