"""Forecasts come from the cache of stored versions, and never pass through the queue."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from quorumcast.data.table import check_result_size
from quorumcast.model import Model
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast
from quorumcast_service.backend import HEAVY_SERIES
from quorumcast_service.forecasts.schemas import ForecastReply, ForecastRequest
from quorumcast_service.http.bodies import parse_json, part_of, read_json_or_form
from quorumcast_service.http.fields import ModelName, is_model_name
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.replies import TABLE_FILES, Format, table_reply
from quorumcast_service.spreading import forecast_all
from quorumcast_worker.store.series import Version


class _DirectRoute(APIRoute):
    """Skips FastAPI's resolving of parameters, a tenth of a forecast, when there is none to do."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()

        async def handle(request: Request) -> Response:
            name = request.path_params["name"]
            plain = is_model_name(name) and not request.scope["query_string"]
            return await (forecast(request, name) if plain else usual(request))

        return handle


router = APIRouter(tags=["forecasts"], route_class=_DirectRoute)

# Up to about a millisecond of work stays on the event loop; from about a second it is heavy.
_LIGHT_SERIES, _LIGHT_VALUES = 2, 1000
_HEAVY_VALUES = 1_000_000


@router.post(
    "/v1/models/{name}/forecast",
    response_model=ForecastReply,
    responses=TABLE_FILES,
    openapi_extra=accepts(ForecastRequest, {"horizon": 4, "level": [80, 95]}, form=True),
)
async def forecast(request: Request, name: ModelName, format: Format = "json") -> Response:
    """Forecast every series of a model, or those that `unique_id` or `history` names.

    In a form, `file` is the `future`.
    """
    body = await read_json_or_form(request)
    asked = await parse_json(body, ForecastRequest)
    opened = await body.backend.open_model(name, asked.version)
    series = _count_series(asked, opened.version)
    header = opened.version.header
    values = series * asked.values_per_series(header.options, len(header.layout.roles.targets))

    def reply(result: Forecast) -> Response:
        content = {"version": opened.version.number, "forecast": result.table}
        paths = {} if result.paths is None else {"paths": result.paths}
        return table_reply({**content, "notices": result.notices, **paths}, "forecast", format)

    def answer(model: Model) -> Response:
        return reply(model.forecast_with(asked, asked.history, asked.future))

    def answer_for_all() -> Response:
        check_result_size(values, "ask for fewer series or steps at a time")
        options = part_of(asked, ForecastOptions)
        return reply(forecast_all(body.backend.settings, opened.series, options, asked.future))

    if body.is_small and format == "json" and series <= _LIGHT_SERIES and values <= _LIGHT_VALUES:
        return await opened.run_light(answer)
    if asked.unique_id is None and asked.history is None and not asked.paths and series > 1:
        work = answer_for_all
    else:
        work = partial(answer, opened.model)
    heavy = series > HEAVY_SERIES or values > _HEAVY_VALUES
    return await (body.backend.run_heavy(work) if heavy else body.process(work))


def _count_series(asked: ForecastRequest, version: Version) -> int:
    """At most how many series the reply holds."""
    if asked.unique_id is not None:
        return len(asked.unique_id)
    if version.series > 1 and (ids := (asked.history or {}).get(version.header.layout.id_col)):
        with suppress(TypeError):  # A list among the ids: the library refuses it.
            return len(set(ids))
    return version.series
