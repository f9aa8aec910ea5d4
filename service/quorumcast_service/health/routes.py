"""Whether the process lives, whether it can serve, and what Prometheus scrapes."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from quorumcast_service.backend import backend_of
from quorumcast_service.health.metrics import render_metrics
from quorumcast_worker.errors import Unavailable

router = APIRouter(tags=["health"])


class Health(BaseModel):
    """The reply of a probe that has passed."""

    status: Literal["ok"]


@router.get("/healthz")
async def healthz() -> Health:
    """The process lives. Needs no key."""
    return Health(status="ok")


@router.get("/readyz")
async def readyz(request: Request) -> Health:
    """The database answers and may write, and heavy requests can be served. Needs no key."""
    backend = backend_of(request)
    if backend.stopping:
        raise Unavailable("the server is shutting down")
    if not backend.can_hand_over():
        raise Unavailable("the process that starts helpers has died, and is being restarted")
    await backend.check_database()
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Latency, queue depth and job outcomes, in Prometheus's text format."""
    return Response(render_metrics(backend_of(request)), media_type=CONTENT_TYPE_LATEST)
