"""A model's data after training: changing it, reading it, and scoring forecasts against it."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from quorumcast.data.table import Columns, check_result_size
from quorumcast.evaluation.monitoring import cutoffs_each
from quorumcast.forecasting.table import stack_tables
from quorumcast.results import LiveReport
from quorumcast_service.backend import OpenModel, backend_of
from quorumcast_service.http.bodies import parse_body, read_json_or_form
from quorumcast_service.http.fields import ModelName, SeriesInQuery, VersionInQuery
from quorumcast_service.http.limits import check_limit, count_rows
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.replies import TABLE_FILES, Format, json_reply, table_reply
from quorumcast_service.observations import changing
from quorumcast_service.observations.schemas import (
    AnomaliesReply,
    AppendReply,
    AppendRequest,
    HistoryReply,
    HolidaysReply,
    RemovalReply,
)

router = APIRouter(prefix="/v1/models/{name}", tags=["observations"])

_FORECASTS_IN_A_SEARCH = 20  # that take as long as searching one series for anomalies
_APPEND = accepts(AppendRequest, {"data": {"ds": [1724, 1725], "y": [21, 40]}}, form=True)


@router.post("/observations", openapi_extra=_APPEND)
async def append_observations(request: Request, name: ModelName) -> AppendReply:
    """Add rows and series, or correct rows, with no refit. The same rows again change nothing."""
    body = await read_json_or_form(request)
    asked = await parse_body(body, AppendRequest)
    check_limit(body.backend.settings, "max_rows", count_rows(asked.data), "rows")
    return await changing.append(body.backend, name, asked)


@router.delete("/observations")
async def remove_observations(
    request: Request,
    name: ModelName,
    unique_id: SeriesInQuery = None,
    start: Annotated[str | None, Query(alias="from", description="The first time to go.")] = None,
    end: Annotated[str | None, Query(alias="to", description="The last time to go.")] = None,
    version: VersionInQuery = None,
) -> RemovalReply:
    """Remove rows. Those in the middle of a series become missing, and those at an end go."""
    return await changing.remove(backend_of(request), name, version, unique_id, (start, end))


@router.delete("/series")
async def retire_series(
    request: Request,
    name: ModelName,
    unique_id: SeriesInQuery = None,
    version: VersionInQuery = None,
) -> RemovalReply:
    """Take series out of the model, with their rows."""
    return await changing.retire(backend_of(request), name, version, unique_id)


@router.get("/accuracy", response_model=LiveReport)
async def get_live_accuracy(
    request: Request,
    name: ModelName,
    version: VersionInQuery = None,
    unique_id: SeriesInQuery = None,
) -> Response:
    """The error and coverage of forecasts against what was appended since, and any drift."""
    backend = backend_of(request)
    opened = await backend.open_model(name, version)
    series = await opened.count(unique_id)
    forecasts = series * cutoffs_each(series)
    return await backend.run_over(
        forecasts, lambda: json_reply(opened.in_bulk.live_report(unique_id))
    )


@router.get("/anomalies", response_model=AnomaliesReply, responses=TABLE_FILES)
async def get_anomalies(
    request: Request,
    name: ModelName,
    version: VersionInQuery = None,
    unique_id: SeriesInQuery = None,
    format: Format = "json",
) -> Response:
    """The stored and appended rows that lie far outside their forecast."""
    backend = backend_of(request)
    opened = await backend.open_model(name, version)

    def find() -> Response:
        table = opened.in_bulk.anomalies(unique_id).table
        content = {"version": opened.version.number, "anomalies": table}
        return table_reply(content, "anomalies", format)

    return await backend.run_over(_FORECASTS_IN_A_SEARCH * await opened.count(unique_id), find)


@router.get("/holidays", response_model=HolidaysReply)
async def get_holidays(
    request: Request,
    name: ModelName,
    version: VersionInQuery = None,
    unique_id: Annotated[str | None, Query(description="The series. Default: the first.")] = None,
    last: Annotated[int | None, Query(ge=1, lt=2**31, description="Stored rows.")] = None,
    horizon: Annotated[int, Query(ge=0, le=10_000, description="Steps past them.")] = 0,
) -> Response:
    """The rows of a series that hold a public holiday, if the model was trained with `holidays`."""
    backend = backend_of(request)
    opened = await backend.open_model(name, version)

    def find() -> Response:
        table = opened.model.holidays(unique_id, last, horizon)
        return json_reply({"version": opened.version.number, "holidays": table})

    return await backend.run_over(1, find, light=False)


@router.get("/history", response_model=HistoryReply, responses=TABLE_FILES)
async def get_history(
    request: Request,
    name: ModelName,
    version: VersionInQuery = None,
    unique_id: SeriesInQuery = None,
    last: Annotated[int | None, Query(ge=1, lt=2**31, description="Rows of each series.")] = None,
    format: Format = "json",
) -> Response:
    """The stored rows, as the model understood them, with those appended since."""
    backend = backend_of(request)
    opened = await backend.open_model(name, version)

    def gather() -> Response:
        history = stack_tables(_histories(opened, unique_id, last))
        content = {"version": opened.version.number, "history": history}
        return table_reply(content, "history", format)

    # However few the series, they may be long.
    return await backend.run_over(await opened.count(unique_id), gather, light=False)


def _histories(opened: OpenModel, ids: list[str] | None, last: int | None) -> Iterator[Columns]:
    values = 0
    for series in opened.series.select_rows(ids):
        table = series.table(opened.version.header.layout, last)
        values += count_rows(table) * len(table)
        check_result_size(values, "ask for some series, or for the `last` rows")
        yield table
