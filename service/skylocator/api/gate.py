"""What every request passes through: an id, the token check, and a line in the log."""

import logging
import re
import secrets
import time
from typing import Any

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skylocator.api.metrics import Metrics

_log = logging.getLogger("skylocator.request")
_OPEN_PATHS = {"/", "/example", "/healthz", "/readyz", "/metrics", "/openapi.json"}
_REQUEST_ID = re.compile(r"[ -~]{1,256}")


class Gate:
    def __init__(self, app: ASGIApp, token: SecretStr | None, metrics: Metrics) -> None:
        self._app, self._token, self._metrics = app, token.get_secret_value() if token else "", metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, headers = time.perf_counter(), Headers(scope=scope)
        request_id = headers.get("x-request-id", "")
        if not _REQUEST_ID.fullmatch(request_id) or (self._token and self._token in request_id):
            request_id = secrets.token_hex(8)
        # Handlers add to the log line through `request.state.fields`.
        fields: dict[str, Any] = {"request_id": request_id, "status": 500}
        scope.setdefault("state", {})["fields"] = fields

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                fields["status"] = message["status"]
                message["headers"] += [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            if scope["path"] in _OPEN_PATHS or self._is_authorized(headers):
                await self._app(scope, receive, send_with_id)
            else:
                problem = {"detail": "this needs the header 'Authorization: Bearer' with the service's token"}
                await JSONResponse(problem, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send_with_id)
        finally:
            if scope["path"] == "/localize" and scope["method"] == "POST":
                self._metrics.count(fields["status"])
                for name in fields.keys() & {"detail", "event_id"} if self._token else ():
                    fields[name] = fields[name].replace(self._token, "[token]")
                fields["seconds"] = round(time.perf_counter() - started, 5)
                _log.info("localize", extra={"fields": fields})

    def _is_authorized(self, headers: Headers) -> bool:
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(offered.strip().encode("latin-1"), self._token.encode())
        return not self._token or (scheme.lower() == "bearer" and matches)
