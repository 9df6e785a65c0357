"""uvicorn's HTTP connection, with the limits on a request's header that it lacks."""

import asyncio
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEADER_BYTES = 2**17


class Connection(HttpToolsProtocol):
    """Closes a connection whose header is not whole within `header_seconds`, or is too long."""

    header_seconds: ClassVar[float] = 30.0
    _deadline: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_header()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_expecting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Any byte stops uvicorn's clock for idle connections, even one that starts no request.
        if self.cycle is None or self.cycle.response_complete:
            self._expect_header()
        is_header = self._deadline is not None and not (self.cycle and self.cycle.more_body)
        super().data_received(data)
        if is_header and self._deadline is not None:
            self._header_bytes += len(data)
            if self._header_bytes > _MAX_HEADER_BYTES:
                self.transport.close()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect_header()

    def on_headers_complete(self) -> None:
        self._stop_expecting()
        super().on_headers_complete()

    def _expect_header(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(self.header_seconds, self.transport.close)

    def _stop_expecting(self) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline, self._header_bytes = None, 0
