"""The workers, and the bounded queue in front of them."""

import asyncio
import logging
import os
import pickle
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from skylocator.api.messages import LENGTH, Greeting, Job, Reply, pack
from skylocator.api.metrics import Metrics
from skylocator.api.settings import Settings
from skylocator.errors import ModelError

_log = logging.getLogger("skylocator.pool")
_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # astropy cannot be imported by a user who has no home.
    "HOME": "/nonexistent",
    # glibc would otherwise hand each request's arrays back to the system, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(8 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20),
}
_LOST = (ConnectionError, asyncio.IncompleteReadError)


class UnavailableError(Exception):
    """No worker can take the request now, but one may soon."""


@dataclass(eq=False)
class _Worker:
    process: asyncio.subprocess.Process
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def receive(self) -> Any:
        (length,) = LENGTH.unpack(await self.reader.readexactly(LENGTH.size))
        return pickle.loads(await self.reader.readexactly(length))

    def kill(self) -> None:
        self.writer.close()
        with suppress(ProcessLookupError):
            self.process.kill()


class Pool:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        # The worker that finished last has the warmest caches.
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        self._warm: set[_Worker] = set()
        self._admitted = self._waiting = 0
        self._started = False
        self.model: dict[str, Any] = {}
        metrics.queue_depth.set_function(lambda: self._waiting)
        metrics.workers.set_function(lambda: len(self._warm))

    @property
    def is_ready(self) -> bool:
        return self._started and bool(self._warm)

    async def supervise(self) -> None:
        """Keep the workers running until cancelled. A failure to start the first ones raises `ModelError`."""
        tasks = [asyncio.create_task(self._keep_worker()) for _ in range(self._settings.workers)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def check_room(self) -> None:
        if not self._started:
            raise UnavailableError("the service is warming up")
        if self._admitted >= self._settings.workers + self._settings.queue:
            raise UnavailableError("the service is overloaded: its queue is full")

    async def run(self, job: Job) -> Reply:
        """Return a job's reply. If its worker dies, it gets one more try on another."""
        self.check_room()
        self._admitted += 1
        try:
            for _ in range(2):
                with suppress(*_LOST):
                    return await self._attempt(job)
            raise UnavailableError("two workers died on this request")
        except TimeoutError:
            raise UnavailableError(
                f"the wait for a worker, or the map, took more than {self._settings.timeout:g} s"
            ) from None
        finally:
            self._admitted -= 1

    async def _attempt(self, job: Job) -> Reply:
        queued = time.perf_counter()
        self._waiting += 1
        try:
            async with asyncio.timeout(self._settings.timeout):
                while (worker := await self._idle.get()) not in self._warm:
                    pass
        finally:
            self._waiting -= 1
        waited = time.perf_counter() - queued
        try:
            if worker.writer.is_closing():
                raise ConnectionResetError
            worker.writer.write(pack(job))
            async with asyncio.timeout(self._settings.timeout):
                reply: Reply = await worker.receive()
        except BaseException:
            worker.kill()
            raise
        self._idle.put_nowait(worker)
        if reply.gpu_errors:
            self._metrics.gpu_errors.inc(reply.gpu_errors)
            self._describe(self.model | {"provider": reply.provider})
        return replace(reply, timings={"queue": waited} | reply.timings)

    async def _keep_worker(self) -> NoReturn:
        while True:
            worker = await self._spawn()
            try:
                await self._enlist(worker)
                await worker.process.wait()
            except ModelError as error:
                if not self._started:
                    raise
                _log.error("a worker did not start: %s", error)
                await asyncio.sleep(1)
            finally:
                self._warm.discard(worker)
                worker.kill()
                await worker.process.wait()
            self._metrics.restarts.inc()
            _log.warning("replacing a worker", extra={"fields": {"exit_status": worker.process.returncode}})

    async def _spawn(self) -> _Worker:
        ours, theirs = socket.socketpair()
        with theirs:
            for end in (ours, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**21)
            inherited = {name: value for name, value in os.environ.items() if name.upper() != "SKYLOCATOR_TOKEN"}
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", "skylocator.api.worker",
                str(theirs.fileno()), self._settings.provider, str(self._settings.model or ""),
                pass_fds=[theirs.fileno()], env=_WORKER_ENVIRONMENT | inherited,
            )  # fmt: skip
        return _Worker(process, *await asyncio.open_unix_connection(sock=ours, limit=2**22))

    async def _enlist(self, worker: _Worker) -> None:
        try:
            greeting: Greeting = await worker.receive()
        except _LOST:
            raise ModelError("a worker died while warming up") from None
        if greeting.error:
            raise ModelError(greeting.error)
        self._describe(greeting.model)
        self._warm.add(worker)
        self._idle.put_nowait(worker)
        self._started |= len(self._warm) == self._settings.workers
        fields = {"pid": worker.process.pid, "provider": self.model["provider"], "model": self.model["sha256"]}
        _log.info("worker ready", extra={"fields": fields})

    def _describe(self, model: dict[str, Any]) -> None:
        self.model = model
        self._metrics.model.info({"sha256": model["sha256"], "provider": model["provider"]})
