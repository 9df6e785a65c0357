"""The worker processes, kept running."""

import asyncio
import logging
import os
import pickle
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from skylocator.api.messages import LENGTH, Greeting, Job, ModelFile, pack
from skylocator.api.metrics import Metrics
from skylocator.api.settings import Settings
from skylocator.errors import ModelError
from skylocator.resources import SHIPPED_MODEL, read_model

_log = logging.getLogger("skylocator.pool")
_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # astropy cannot be imported by a user who has no home.
    "HOME": "/nonexistent",
    # glibc would otherwise hand each request's arrays back to the system, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(8 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20),
}
LOST = (ConnectionError, asyncio.IncompleteReadError)


@dataclass(eq=False)
class Worker:
    process: asyncio.subprocess.Process
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, message: Job | ModelFile) -> Any:
        if self.writer.is_closing():
            raise ConnectionResetError
        self.writer.write(pack(message))
        (length,) = LENGTH.unpack(await self.reader.readexactly(LENGTH.size))
        return pickle.loads(await self.reader.readexactly(length))

    def kill(self) -> None:
        self.writer.close()
        with suppress(ProcessLookupError):
            self.process.kill()


class Pool:
    """`on_ready` is told of each worker that has warmed up."""

    def __init__(self, settings: Settings, metrics: Metrics, on_ready: Callable[[Worker], None]) -> None:
        self._settings, self._metrics, self._on_ready = settings, metrics, on_ready
        # The model is read once, so that a file that is replaced later cannot give the workers different ones.
        path = settings.model or SHIPPED_MODEL
        self._model_file = ModelFile(path, read_model(path))
        self.warm: set[Worker] = set()
        self.has_started = False
        self.model: dict[str, Any] = {}
        metrics.workers.set_function(lambda: len(self.warm))

    @property
    def is_ready(self) -> bool:
        return self.has_started and bool(self.warm)

    async def supervise(self) -> None:
        """Keep the workers running until cancelled. A failure to start the first ones raises `ModelError`."""
        tasks = [asyncio.create_task(self._keep_worker()) for _ in range(self._settings.workers)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def describe(self, model: dict[str, Any]) -> None:
        self.model = model
        self._metrics.model.info({"sha256": model["sha256"], "provider": model["provider"]})

    async def _keep_worker(self) -> NoReturn:
        while True:
            try:
                status = await self._run_worker()
                _log.warning("replacing a worker", extra={"fields": {"exit_status": status}})
            except (ModelError, OSError) as error:
                if not self.has_started:
                    raise
                _log.error("a worker did not start: %s", error)
                await asyncio.sleep(1)
            self._metrics.restarts.inc()

    async def _run_worker(self) -> int:
        worker = await self._spawn()
        try:
            await self._enlist(worker)
            return await worker.process.wait()
        finally:
            self.warm.discard(worker)
            worker.kill()
            await worker.process.wait()

    async def _spawn(self) -> Worker:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            for end in (ours, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**21)
            inherited = {name: value for name, value in os.environ.items() if name.upper() != "SKYLOCATOR_TOKEN"}
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-P", "-m", "skylocator.api.worker", str(theirs.fileno()), self._settings.provider,
                pass_fds=[theirs.fileno()], env=_WORKER_ENVIRONMENT | inherited,
            )  # fmt: skip
            return Worker(process, *await asyncio.open_unix_connection(sock=ours.dup(), limit=2**22))

    async def _enlist(self, worker: Worker) -> None:
        try:
            async with asyncio.timeout(self._settings.warm_up_timeout):
                greeting: Greeting = await worker.ask(self._model_file)
        except LOST:
            raise ModelError("a worker died while warming up") from None
        except TimeoutError:
            raise ModelError(f"a worker took more than {self._settings.warm_up_timeout:g} s to warm up") from None
        if greeting.error:
            raise ModelError(greeting.error)
        self.describe(greeting.model)
        self.warm.add(worker)
        self._on_ready(worker)
        self.has_started |= len(self.warm) == self._settings.workers
        fields = {"pid": worker.process.pid, "provider": self.model["provider"], "model": self.model["sha256"]}
        _log.info("worker ready", extra={"fields": fields})
