"""Every change to the store goes through here, and is followed by the rounds it makes possible."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Iterator
from typing import BinaryIO

from tunehub_core import rounds as work
from tunehub_core.errors import TuneHubError
from tunehub_core.input_shapes import input_shapes
from tunehub_core.messages import JobRequest, ModelOptions
from tunehub_server.errors import NotFound
from tunehub_server.intake.requests import read_request
from tunehub_server.scheduling import model_rounds, task_rounds
from tunehub_server.scheduling.fleet import Fleet
from tunehub_server.scheduling.import_rounds import ImportRounds
from tunehub_server.scheduling.isolation import isolated
from tunehub_server.scheduling.planner import Planner
from tunehub_server.scheduling.reviews import Reviews
from tunehub_server.scheduling.round_queue import RoundQueue
from tunehub_server.store import (
    devices,
    imports,
    jobs,
    model_files,
    models,
    rounds,
    trials,
    unbuilt,
    workloads,
)
from tunehub_server.store.batches import Batches
from tunehub_server.store.database import Database, Db, lacks_room
from tunehub_server.store.rounds import RoundRow

logger = logging.getLogger(__name__)

# A round that is this old, unclaimed and not in Redis, was lost on the way.
_REQUEUE_SECONDS = 1
_WORKERS_LOST = "Every worker that took it up died or hung. See their logs."
_SERVER_FAILED = "The server failed on each of its rounds. Its log has the details."


def _release(db: Db, lost: RoundRow, cause: str) -> None:
    with isolated(db, lost.job_id):
        if lost.task_id is None:
            model_rounds.fail(db, lost.job_id, cause, False)
        else:
            task_rounds.fail(db, lost.task_id, cause, False)
        trials.release_lost(db, lost.id)
    # Even if that failed, as an open round keeps one worker from getting another.
    rounds.end(db, lost.id)


class Scheduler:
    def __init__(
        self, database: Database, fleet: Fleet, queue: RoundQueue, transient: bool, resume: bool
    ) -> None:
        self.database, self.fleet, self.queue = database, fleet, queue
        self.transient, self._batches = transient, Batches(database)
        self._reviews, self._ticked_at = Reviews(), time.monotonic()
        self._imports = ImportRounds()
        with database.write() as db:
            for job in jobs.open_jobs(db):
                if job.transient and not resume:
                    jobs.cancel(db, job.id)
            model_files.drop_unfinished(db)
            imports.note_misfits(db)
            unbuilt.hold_what_can_be_built(db)
        self._sweep()

    def _sweep(self) -> None:
        # In a transaction of its own: one that is rolled back would still need its files.
        with self.database.write() as db:
            model_files.sweep(db)

    def _planner(self, db: Db) -> Planner:
        live = self.fleet.live_by_queue()
        self._reviews.note(live)
        return Planner(db, live)

    @property
    def lag_seconds(self) -> float:
        """Since the last tick, or since a worker came that some jobs have not been offered."""
        return time.monotonic() - min(self._ticked_at, self._reviews.hurried_since or math.inf)

    @contextlib.contextmanager
    def _change(self) -> Iterator[tuple[Db, Planner]]:
        with self.database.write() as db:
            planner = self._planner(db)
            yield db, planner
            created = planner.create_rounds()
        self._enqueue(created)

    def _enqueue(self, created: list[RoundRow]) -> None:
        # While Redis is away, requests do not wait for it: `tick` keeps trying.
        if created and not self.queue.error:
            self.queue.ensure(created)

    def submit(self, request: JobRequest, text: bytes | None, idempotency_key: str | None) -> str:
        found, remarks = read_request(request, text)
        if text is not None:
            request = request.model_copy(update={"build_output": text.decode("latin-1")})
        with self._change() as (db, planner):
            if job_id := jobs.repeated(db, idempotency_key, request):
                return job_id
            job_id = jobs.create(db, request, remarks, idempotency_key, self.transient)
            workloads.add(db, job_id, found)
            planner.place(jobs.get(db, job_id), strict=True)
        logger.info("Took a job of %d workloads", len(found), extra={"job": job_id})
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
            job_id = jobs.create(db, request, [], idempotency_key, self.transient)
            models.add(db, job_id, request, upload.size, outline.nodes.total(), shapes)
            upload.keep(db)
            planner.place(jobs.get(db, job_id), strict=True)
        logger.info("Took a model of %d nodes", outline.nodes.total(), extra={"job": job_id})
        return job_id

    def open_model(self, round_id: str) -> BinaryIO:
        with self.database.read() as db:
            if model := models.find(db, rounds.get(db, round_id).job_id):
                with contextlib.suppress(FileNotFoundError):
                    return model_files.path(db, model.digest).open("rb")
        raise NotFound("This round has no model. Take the next one from the queue.")

    def cancel(self, job_id: str) -> None:
        with self._change() as (db, _):
            jobs.cancel(db, job_id)
        self._sweep()

    def register(self, hello: work.Hello) -> None:
        with self.database.write() as db:
            devices.register(db, hello)
            unbuilt.hold_what_can_be_built(db)
        self.fleet.join(hello)
        logger.info("Worker %s has joined with %s", hello.id, hello.device.name)
        with self._change() as (db, planner):
            self._reviews.hurry()
            self._reviews.step(db, planner)

    def heartbeat(self, worker: str, beat: work.Heartbeat) -> work.HeartbeatReply:
        self.fleet.heartbeat(worker, beat)
        with self.database.read() as db:
            wanted = not beat.round or beat.round in self._imports or rounds.find(db, beat.round)
        return work.HeartbeatReply(stop=not wanted)

    @contextlib.asynccontextmanager
    async def _failing_its_round(self, round_id: str) -> AsyncIterator[None]:
        """Our own fault counts against the round, or its worker would ask again for ever."""

        def release(db: Db) -> None:
            if round_ := rounds.find(db, round_id):
                _release(db, round_, _SERVER_FAILED)

        try:
            yield
        except Exception as error:
            if not isinstance(error, TuneHubError) and not lacks_room(error):
                await self._batches.write(release)
            raise

    async def claim(self, round_id: str, worker: str) -> list[bytes]:
        """The round as JSON, in pieces."""

        def change(db: Db) -> work.AnyRound:
            if round_id in self._imports:
                return self._imports.claim(round_id, worker)
            round_ = rounds.get(db, round_id)
            rounds.claim(db, round_, worker)
            if round_.task_id is None:
                return model_rounds.begin(db, round_)
            return task_rounds.begin(db, round_, round_.task_id, self._planner(db))

        def with_history(spec: work.Round) -> list[bytes]:
            with self.database.read() as db:
                return task_rounds.with_history(db, spec)

        async with self._failing_its_round(round_id):
            spec = await self._batches.write(change)
            if isinstance(spec, work.Round):
                return await asyncio.to_thread(with_history, spec)
            return [spec.model_dump_json().encode()]

    async def reserve(self, round_id: str, reservation: work.Reservation) -> work.Grant:
        async with self._failing_its_round(round_id):
            return await self._batches.write(
                lambda db: self._planner(db).grant(rounds.get(db, round_id), reservation)
            )

    async def deliver(self, task_id: int, delivery: work.Delivery) -> None:
        stored = await self._batches.write(
            lambda db: sum(trials.add(db, task_id, t, delivery.worker) for t in delivery.trials)
        )
        self.fleet.count_trials(delivery.worker, stored)

    async def finish(self, round_id: str, result: work.RoundResult) -> None:
        def change(db: Db) -> tuple[RoundRow | None, list[RoundRow]]:
            if round_id in self._imports:
                self._imports.finish(db, round_id, result)
                return None, self._imports.create(db, self.fleet.autotvm_devices())
            round_, planner = rounds.get(db, round_id), self._planner(db)
            rounds.end(db, round_id)
            if round_.task_id is None:
                model_rounds.apply(db, round_, result)
                planner.place(jobs.get(db, round_.job_id))
            else:
                task_rounds.apply(db, round_, round_.task_id, result)
                planner.resolve(round_.task_id)
            return round_, planner.create_rounds()

        async with self._failing_its_round(round_id):
            round_, created = await self._batches.write(change)
        await asyncio.to_thread(self._enqueue, created)
        if round_ and round_.task_id is None:
            await asyncio.to_thread(self._sweep)

    def tick(self) -> None:
        """Hand on lost workers' rounds, end spent time limits, and queue what Redis has lost."""
        with self._change() as (db, planner):
            open_rounds = rounds.open_rounds(db) + self._imports.open_rounds()
            claimed = {round_.id: round_ for round_ in open_rounds if round_.worker}
            for round_id in self.fleet.lost_rounds(list(claimed)):
                lost = claimed[round_id]
                about = {"job": lost.job_id, "task": lost.task_id}
                logger.warning("Worker %s is lost, so its round moves on", lost.worker, extra=about)
                if round_id in self._imports:
                    self._imports.finish(db, round_id, work.RoundResult(error=_WORKERS_LOST))
                else:
                    _release(db, lost, _WORKERS_LOST)
            self._reviews.check_time_limits(db, planner)
            self._reviews.step(db, planner)
            to_build = self._imports.create(db, self.fleet.autotvm_devices())
        self._enqueue(to_build)
        due = time.time() - _REQUEUE_SECONDS
        self.queue.ensure([r for r in open_rounds if not r.worker and r.created_at < due])
        self._sweep()
        self._ticked_at = time.monotonic()
