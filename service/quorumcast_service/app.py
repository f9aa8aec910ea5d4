"""The FastAPI application: every feature's routes inside the shared layers."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi_offline import FastAPIOffline

from quorumcast_service.control import routes as control
from quorumcast_service.forecasts import published_routes as published
from quorumcast_service.forecasts import routes as forecasts
from quorumcast_service.health import routes as health
from quorumcast_service.helpers.pool import HelpedResponse, Helpers
from quorumcast_service.helpers.weights import HandOver
from quorumcast_service.http.access import AccessGuard
from quorumcast_service.http.openapi import complete_openapi
from quorumcast_service.http.problems import handle_errors, problem_responses
from quorumcast_service.http.recording import Recorder
from quorumcast_service.http.strictness import refuse_ignored_parts
from quorumcast_service.jobs import routes as jobs
from quorumcast_service.models import routes as models
from quorumcast_service.observations import routes as observations
from quorumcast_service.training import routes as training
from quorumcast_service.web import routes as web

# Routes are tried in this order, so the busiest come first.
_FEATURES = (forecasts, health, jobs, training, observations, published, models, control, web)


def create_app() -> FastAPI:
    """The routes alone, as a helper runs them. They need a Backend as `app.state.backend`."""
    app = FastAPIOffline(
        title="Quorumcast",
        version=version("quorumcast"),
        summary="Forecasts from committees of small neural networks.",
        responses=problem_responses(),
        generate_unique_id_function=lambda route: route.name,
        redoc_url=None,
        dependencies=[Depends(refuse_ignored_parts)],
    )
    for feature in _FEATURES:
        app.include_router(feature.router)
    handle_errors(app)
    complete_openapi(app)
    return app


def open_to_clients(app: FastAPI, keys: Sequence[str], helpers: Helpers) -> None:
    """Add what only the API's own process does: guarding, logging and handing work over."""

    @app.exception_handler(HandOver)
    async def hand_over(_: Request, more: HandOver) -> Response:
        return HelpedResponse(helpers, more.weight)

    app.add_middleware(AccessGuard, keys=keys)
    app.add_middleware(Recorder)
