"""An id, a log line and a latency sample for every request."""

import logging
import os
import re
import time
from functools import cache

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quorumcast_service.http.access import PROBES
from quorumcast_service.http.problems import problem
from quorumcast_worker import logs

LATENCY = Histogram(
    "quorumcast_http_request_duration_seconds",
    "Time from a request's arrival to the end of its reply.",
    ["method", "route", "status"],
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60),
)
_SAFE_ID = re.compile(rb"[\w.:=-]{1,128}")
_histogram = cache(LATENCY.labels)


class Recorder:
    """Middleware that logs and times every request, and turns a stray exception into a 500."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0
        given = dict(scope["headers"]).get(b"x-request-id", b"")
        request_id = given.decode() if _SAFE_ID.fullmatch(given) else os.urandom(8).hex()
        logs.request_id.set(request_id)
        ours = [(b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")]

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *ours]
            await send(message)

        try:
            await self._app(scope, receive, send_marked)
        except Exception:
            logs.log_exception("request failed")
            if not status:
                detail = f"the server failed; its log has the cause under request id {request_id}"
                await problem(500, "internal_error", detail)(scope, receive, send_marked)
        return _record(scope, status, time.perf_counter() - started)


def _record(scope: Scope, status: int, seconds: float) -> None:
    method, path = scope["method"], scope["path"]
    # Label by the route's template, so that no request can add a time series of its own.
    _histogram(method, getattr(scope.get("route"), "path", "other"), status).observe(seconds)
    level = logging.DEBUG if path in PROBES and status == 200 else logging.INFO
    logs.log("request", level, method=method, path=path, status=status, ms=round(seconds * 1e3, 2))
