"""Forecasts come from the cache of stored versions, and never pass through the queue."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response

from quorumcast.model import Model
from quorumcast_service.backend import HEAVY_SERIES, backend_of
from quorumcast_service.forecasts.schemas import ForecastReply, ForecastRequest
from quorumcast_service.http.bodies import SMALL_BYTES, parse_json, read_body
from quorumcast_service.http.fields import ModelName
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.replies import TABLE_FILES, Format, table_reply
from quorumcast_worker.store.series import Version

router = APIRouter(tags=["forecasts"])

# Up to about a millisecond of work stays on the event loop; from about a second it is heavy.
_LIGHT_SERIES, _LIGHT_VALUES = 2, 1000
_HEAVY_VALUES = 1_000_000


@router.post(
    "/v1/models/{name}/forecast",
    response_model=ForecastReply,
    responses=TABLE_FILES,
    openapi_extra=accepts(ForecastRequest, {"horizon": 4, "level": [80, 95]}),
)
async def forecast(request: Request, name: ModelName, format: Format = "json") -> Response:
    """Forecast every series of a model, or those that `unique_id` or `history` names."""
    backend = backend_of(request)
    body = await read_body(request)
    asked = await parse_json(body, ForecastRequest)
    opened = await backend.open_model(name, asked.version)
    series = _count_series(asked, opened.version)
    steps = series * (asked.horizon or opened.version.header.options.horizon)
    values = steps * (1 + 2 * len(asked.level) + len(asked.quantiles) + asked.paths)

    def answer(model: Model) -> Response:
        result = model.forecast_with(asked, asked.history, asked.future)
        content = {
            "version": opened.version.number,
            "forecast": result.table,
            "notices": result.notices,
        }
        paths = {} if result.paths is None else {"paths": result.paths}
        return table_reply(content | paths, "forecast", format)

    if series > HEAVY_SERIES or values > _HEAVY_VALUES:
        return await backend.run_heavy(answer, opened.model)
    small = format == "json" and len(body.content) <= SMALL_BYTES
    if small and series <= _LIGHT_SERIES and values <= _LIGHT_VALUES:
        return await opened.run_light(answer)
    return await body.process(lambda: answer(opened.model))


def _count_series(asked: ForecastRequest, version: Version) -> int:
    """At most how many series the reply holds."""
    if asked.unique_id is not None:
        return len(asked.unique_id)
    if version.series > 1 and (ids := (asked.history or {}).get(version.header.layout.id_col)):
        with suppress(TypeError):  # A list among the ids: the library refuses it.
            return len(set(ids))
    return version.series
