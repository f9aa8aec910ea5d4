"""Forecasts come from the cache of stored versions, and never pass through the queue."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response

from quorumcast.evaluation.published import with_scored_columns
from quorumcast.model import Model
from quorumcast_service.backend import OpenModel
from quorumcast_service.forecasts.pretrained import hand_over_if_pretrained
from quorumcast_service.forecasts.publishing import keep
from quorumcast_service.forecasts.schemas import ForecastReply, ForecastRequest
from quorumcast_service.forecasts.spreading import forecast_on_all_cores
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.http.bodies import parse_body, read_json_or_form
from quorumcast_service.http.fields import ModelName
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.replies import TABLE_FILES, Format, check_format, table_reply

router = APIRouter(tags=["forecasts"])

# Up to about a millisecond of work stays on the event loop.
_BRIEF_SERIES, _BRIEF_VALUES = 2, 1000
_LIGHT_VALUES, _MEDIUM_VALUES = 10_000, 1_000_000  # The largest replies that are light and medium.
_EXPLAINING_FORECASTS = 5  # An explanation takes about so many more forecasts.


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
    asked = await parse_body(body, ForecastRequest)
    check_format(format, ["paths"] if asked.paths else [])
    opened = await body.backend.open_model(name, asked.version)
    series, header = await _count_series(asked, opened), opened.version.header
    if totals := header.options.hierarchy:  # All series take part.
        series = max(series, await opened.count())
    values = series * asked.values_per_series(header.options, len(header.layout.roles.targets))
    hand_over_if_pretrained(
        body.backend, opened, series * (1 + _EXPLAINING_FORECASTS * asked.explain)
    )

    def answer(model: Model) -> Response:
        content: dict[str, object] = {"version": opened.version.number}
        make = forecast_on_all_cores if body.backend.is_helper else Model.forecast_with
        options = with_scored_columns(asked) if asked.publish else asked
        result = make(model, options, asked.history, asked.future)
        if asked.publish:
            publication, content["published"] = keep(body.backend, opened, model, asked, result)
            result = publication.forecast
        content |= {"forecast": result.table, "notices": result.notices}
        paths = {} if result.paths is None else {"paths": result.paths}
        return table_reply(content | paths, "forecast", format, name)

    brief = series <= _BRIEF_SERIES and values <= _BRIEF_VALUES
    if (
        brief
        and body.is_small
        and format == "json"
        and not (asked.explain or totals or asked.publish)
    ):
        return await opened.run_light(answer)
    body.backend.require(Weight.of(values, _LIGHT_VALUES, _MEDIUM_VALUES))
    return await body.backend.run_over(
        series,
        lambda: answer(opened.in_bulk if series > 1 else opened.model),
        light=format != "xlsx",
    )


async def _count_series(asked: ForecastRequest, opened: OpenModel) -> int:
    """About how many series the reply holds."""
    ids = (asked.history or {}).get(opened.version.header.layout.id_col)
    if ids and asked.unique_id is None:
        with suppress(TypeError):  # A list among the ids: the library refuses it.
            return len(set(ids))
    return await opened.count(asked.unique_id)
