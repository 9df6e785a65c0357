"""The routes. Everything here is quick: maps are computed in the pool's workers."""

import time
from importlib import resources
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from skylocator.api.dispatch import Dispatcher, UnavailableError
from skylocator.api.gate import Gate
from skylocator.api.messages import Job
from skylocator.api.metrics import Metrics
from skylocator.api.openapi import RESPONSES, describe_localize
from skylocator.api.protocol import FORMATS, disposition, status_of
from skylocator.api.settings import Settings
from skylocator.api.uploads import Uploads
from skylocator.errors import InputError
from skylocator.io.schemas import Query
from skylocator.resources import EXAMPLE
from skylocator.version import __version__

_LISTS = ("disable_detector", "ra", "dec")
_PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src blob: data:; connect-src 'self'"
)


def create_app(settings: Settings, dispatcher: Dispatcher, metrics: Metrics) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="skylocator", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Gate, settings.token, metrics)
    for kind in (HTTPException, InputError, UnavailableError):
        app.add_exception_handler(kind, _explain)
    pool = dispatcher.pool
    uploads, page = Uploads(settings.timeout), resources.files(__package__).joinpath("page.html").read_bytes()

    @app.post("/localize", responses=RESPONSES)
    async def localize(request: Request) -> Response:
        """Turn a trigger into a sky map. The body's content tells its format, whatever its Content-Type."""
        started = time.perf_counter()
        # FastAPI's own reading of a query model is slow enough to show in the latency.
        given = request.query_params
        query = Query.parse({name: given.getlist(name) if name in _LISTS else given[name] for name in given})
        dispatcher.check_room(query.format)
        async with uploads.receive(request) as body:
            reply = await dispatcher.run(
                Job(body, request.headers.get("content-type", ""), query), request.is_disconnected
            )
        if reply.status != 200:
            raise HTTPException(reply.status, reply.detail)
        metrics.record_map(reply, time.perf_counter() - started)
        request.state.fields |= {"event_id": reply.event_id, "method": reply.method, "flags": reply.flags}
        if reply.cautions:
            request.state.fields["cautions"] = [caution._asdict() for caution in reply.cautions]
        headers = {
            "X-Skylocator-Method": reply.method,
            "X-Skylocator-Flags": ",".join(reply.flags),
            "Content-Disposition": disposition(reply.event_id, query.format),
            "Server-Timing": ", ".join(f"{stage};dur={1e3 * seconds:.3f}" for stage, seconds in reply.timings.items()),
        }
        return Response(reply.content, headers=headers, media_type=FORMATS[query.format][0])

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Answer while the process runs."""
        return {"status": "alive"}

    @app.get("/readyz", responses={503: RESPONSES[503]})
    async def readiness() -> dict[str, str]:
        """Answer 200 once the workers are warm."""
        if not pool.is_ready:
            raise UnavailableError("no worker is warm yet")
        return {"status": "ready"}

    @app.get("/model", responses={status: RESPONSES[status] for status in (401, 503)})
    async def model() -> dict[str, Any]:
        """Give the model's hash, execution provider, domain and training config."""
        await readiness()
        return pool.model

    @app.get("/metrics", response_class=PlainTextResponse)
    async def scrape() -> Response:
        """Give the metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/example", response_class=FileResponse, responses={200: {"content": {"application/gzip": {}}}})
    async def example() -> Response:
        """Give PyCBC's trigger for GW170814."""
        return FileResponse(EXAMPLE, media_type="application/gzip", filename=EXAMPLE.name)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    describe_localize(app)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, InputError):
        status, detail = status_of(error), str(error)
    else:
        status, detail, headers = 503, str(error), {"Retry-After": "1"}
    # A lone surrogate that came from the request cannot be written as UTF-8.
    request.state.fields["detail"] = detail = detail.encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": detail}, status, headers)
