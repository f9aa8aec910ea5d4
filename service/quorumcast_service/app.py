"""The FastAPI application: every feature's routes inside the shared layers."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI

from quorumcast_service.backend import Backend
from quorumcast_service.control import routes as control
from quorumcast_service.forecasts import routes as forecasts
from quorumcast_service.health import routes as health
from quorumcast_service.http.access import AccessGuard
from quorumcast_service.http.openapi import complete_openapi
from quorumcast_service.http.problems import handle_errors, problem_responses
from quorumcast_service.http.recording import Recorder
from quorumcast_service.jobs import routes as jobs
from quorumcast_service.models import routes as models
from quorumcast_service.observations import routes as observations
from quorumcast_service.training import routes as training
from quorumcast_service.web import routes as web

# Routes are tried in this order, so the busiest come first.
_FEATURES = (forecasts, health, jobs, training, observations, models, control, web)


def create_app(backend: Backend, keys: Sequence[str]) -> FastAPI:
    app = FastAPI(
        title="Quorumcast",
        version=version("quorumcast"),
        summary="Forecasts from committees of small neural networks.",
        responses=problem_responses(),
        generate_unique_id_function=lambda route: route.name,
        redoc_url=None,
    )
    app.state.backend = backend
    for feature in _FEATURES:
        app.include_router(feature.router)
    handle_errors(app)
    complete_openapi(app)
    app.add_middleware(AccessGuard, keys=keys)
    app.add_middleware(Recorder)
    return app
