"""Reading request bodies within limits of size, time and total memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from skylocator.api.dispatch import UnavailableError
from skylocator.io.schemas import MAX_BODY_BYTES

# Unfinished uploads may hold this much, and whole bodies that are large as much again.
_BUDGET = 4 * MAX_BODY_BYTES
# A real trigger is smaller than this, and is never turned away for the sake of larger ones. The queue bounds those.
_SMALL = 2 * 2**20
_TOO_LARGE = f"the body is larger than {MAX_BODY_BYTES // 2**20} MiB"
_OVERLOADED = "the service is overloaded: it holds too many large uploads"


@dataclass(eq=False)
class _Upload:
    clock: asyncio.Timeout
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0


class Uploads:
    """An upload takes no place in the queue until it is whole, so a slow client holds nothing up."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._unfinished: set[_Upload] = set()
        self._unfinished_bytes = self._large_bytes = 0

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[bytes]:
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        body = await self._read(request)
        counted = len(body) if len(body) > _SMALL else 0
        if self._large_bytes + counted > _BUDGET:
            raise UnavailableError(_OVERLOADED)
        self._large_bytes += counted
        try:
            yield body
        finally:
            self._large_bytes -= counted

    async def _read(self, request: Request) -> bytes:
        self._unfinished.add(upload := _Upload(asyncio.timeout(self._timeout)))
        try:
            async with upload.clock:
                async for chunk in request.stream():
                    self._add(upload, chunk)
            if upload in self._unfinished:
                return b"".join(upload.chunks)
        except TimeoutError:
            if upload in self._unfinished:
                detail = f"the upload took more than {self._timeout:g} s"
                raise HTTPException(408, detail, {"Connection": "close"}) from None
        except ClientDisconnect:
            raise HTTPException(499, "the client left before its upload was complete") from None
        finally:
            self._forget(upload)
        raise UnavailableError(_OVERLOADED)

    def _add(self, upload: _Upload, chunk: bytes) -> None:
        """Past the budget, the largest unfinished upload gives way."""
        if upload not in self._unfinished:
            return
        upload.chunks.append(chunk)
        upload.size += len(chunk)
        self._unfinished_bytes += len(chunk)
        if upload.size > MAX_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        while self._unfinished_bytes > _BUDGET:
            largest = max(self._unfinished, key=lambda other: other.size)
            self._forget(largest)
            if not largest.clock.expired():
                largest.clock.reschedule(0)

    def _forget(self, upload: _Upload) -> None:
        if upload in self._unfinished:
            self._unfinished.remove(upload)
            self._unfinished_bytes -= upload.size
            upload.chunks.clear()
