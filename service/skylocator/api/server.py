"""Running the front end and its workers together."""

import asyncio
import gc
import signal
from contextlib import suppress

import uvicorn
import uvloop

from skylocator.api.connection import Connection
from skylocator.api.dispatch import Dispatcher
from skylocator.api.logs import configure_logging
from skylocator.api.metrics import Metrics
from skylocator.api.settings import Settings


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in flight. A model that cannot be used raises."""
    configure_logging()
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    metrics = Metrics()
    dispatcher = Dispatcher(settings, metrics)
    Connection.header_seconds = settings.timeout
    supervisor = asyncio.create_task(dispatcher.pool.supervise())
    try:
        # The workers start their imports while this process does its own.
        await asyncio.sleep(0.02)
        from skylocator.api.app import create_app

        server = uvicorn.Server(
            uvicorn.Config(
                create_app(settings, dispatcher, metrics), settings.host, settings.port, lifespan="off", ws="none",
                log_config=None, access_log=False, server_header=False, proxy_headers=False, timeout_keep_alive=75,
                timeout_graceful_shutdown=round(3 * settings.timeout), http=Connection,
            )
        )  # fmt: skip

        def stop(*_: object) -> None:
            server.should_exit = True

        supervisor.add_done_callback(stop)
        # uvicorn raises the signal again when it has finished, which would otherwise end the process uncleanly.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        gc.freeze()
        await server.serve()
    finally:
        supervisor.cancel()
        with suppress(asyncio.CancelledError):
            await supervisor
