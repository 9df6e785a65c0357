"""The bounded queue in front of the workers: who goes next, and what happens when a worker fails."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from skylocator.api.messages import Job, Reply
from skylocator.api.metrics import Metrics
from skylocator.api.pool import LOST, Pool, Worker
from skylocator.api.settings import Settings

# Maps go first, then archives, which hold a picture, and then pictures alone.
_PLACES = {"zip": 1, "png": 2, "source_png": 2}
# After this share of the time-out, a worker that is free is given the same job, in case the first has stalled.
_PATIENCE = 0.1


class UnavailableError(Exception):
    """No worker can take the request now, but one may soon."""


class Dispatcher:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self.pool = Pool(settings, metrics, self._release)
        # The worker that finished last has the warmest caches, and is taken first.
        self._idle: list[Worker] = []
        self._queue: list[tuple[int, int, asyncio.Future[Worker]]] = []
        self._arrivals, self._admitted = itertools.count(), 0
        self._running: set[asyncio.Task[Reply]] = set()
        metrics.queue_depth.set_function(lambda: sum(not turn.done() for *_, turn in self._queue))

    def check_room(self, kind: str) -> None:
        """Pictures may fill half of the queue, so that they cannot keep a trigger out of it."""
        if not self.pool.has_started:
            raise UnavailableError("the service is warming up")
        room = self._settings.queue // 2 if _PLACES.get(kind) == 2 else self._settings.queue
        if self._admitted >= self._settings.workers + room:
            raise UnavailableError("the service is overloaded: its queue is full")

    async def run(self, job: Job, has_left: Callable[[], Awaitable[bool]]) -> Reply:
        """Return a job's reply, unless its client leaves while it waits. If its worker dies, it gets one more try."""
        self.check_room(job.query.format)
        self._admitted += 1
        try:
            for _ in range(2):
                queued = time.perf_counter()
                if (worker := self._take_idle()) is None:
                    worker = await self._wait_for_turn(_PLACES.get(job.query.format, 0))
                    if await has_left():
                        self._release(worker)
                        return Reply(499, detail="the client left while its request was in the queue")
                waited = time.perf_counter() - queued
                with suppress(*LOST):
                    reply = await self._compute(job, worker)
                    return replace(reply, timings={"queue": waited} | reply.timings)
            raise UnavailableError("two workers died on this request")
        except TimeoutError:
            raise UnavailableError(
                f"the wait for a worker, or the map, took more than {self._settings.timeout:g} s"
            ) from None
        finally:
            self._admitted -= 1

    def _take_idle(self) -> Worker | None:
        while self._idle:
            if (worker := self._idle.pop()) in self.pool.warm:
                return worker
        return None

    async def _wait_for_turn(self, place: int) -> Worker:
        turn: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (place, next(self._arrivals), turn))
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await turn
        except BaseException:
            # A worker may have come in the same instant.
            if not (turn.cancel() or turn.cancelled()):
                self._release(turn.result())
            raise

    def _release(self, worker: Worker) -> None:
        while self._queue:
            if not (turn := heapq.heappop(self._queue)[2]).done():
                turn.set_result(worker)
                return
        self._idle.append(worker)

    async def _compute(self, job: Job, worker: Worker) -> Reply:
        """Return the first reply from a worker or, if that is slow, from a spare one."""
        attempts, spare = {self._start(job, worker)}, None
        while True:
            done, attempts = await asyncio.wait(
                attempts, timeout=_PATIENCE * self._settings.timeout, return_when=asyncio.FIRST_COMPLETED
            )
            for attempt in sorted(done, key=lambda task: bool(task.exception())):
                if not (attempt.exception() and attempts):
                    return attempt.result()
            if spare is None and (spare := self._take_idle()):
                attempts.add(self._start(job, spare))

    def _start(self, job: Job, worker: Worker) -> asyncio.Task[Reply]:
        """A job runs to its end or its time-out even when another worker has answered, so its worker is not lost."""
        self._running.add(task := asyncio.create_task(self._attempt(job, worker)))
        task.add_done_callback(self._finish)
        return task

    def _finish(self, task: asyncio.Task[Reply]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()

    async def _attempt(self, job: Job, worker: Worker) -> Reply:
        try:
            async with asyncio.timeout(self._settings.timeout):
                reply: Reply = await worker.ask(job)
        except BaseException:
            worker.kill()
            raise
        self._release(worker)
        if reply.gpu_errors:
            self._metrics.gpu_errors.inc(reply.gpu_errors)
            self.pool.describe(self.pool.model | {"provider": reply.provider})
        return reply
