"""A model's data after training: changing it, reading it, and scoring forecasts against it."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from quorumcast.data import removing
from quorumcast.data.changes import PlannedChange
from quorumcast.data.table import Columns, check_result_size
from quorumcast.evaluation.monitoring import cutoffs_each
from quorumcast.forecasting.table import stack_tables
from quorumcast.results import LiveReport
from quorumcast_service.backend import OpenModel, backend_of, off_loop
from quorumcast_service.forecasts.pretrained import hand_over_if_pretrained
from quorumcast_service.forecasts.publishing import live_report, published_to_score
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.http.bodies import parse_body, read_json_or_form
from quorumcast_service.http.fields import ModelName, SeriesInQuery, VersionInQuery
from quorumcast_service.http.limits import check_limit, count_rows
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.replies import (
    PAGE_SIZE,
    TABLE_FILES,
    Format,
    Limit,
    NumberCursor,
    Page,
    json_reply,
    page_of,
    table_reply,
)
from quorumcast_service.observations.changing import appending, make_change
from quorumcast_service.observations.schemas import (
    DRY_RUN,
    AnomaliesReply,
    AppendRequest,
    ChangeReply,
    HistoryReply,
    HolidaysReply,
)
from quorumcast_service.series_loading import StoredRows
from quorumcast_worker.store import undoing
from quorumcast_worker.store.undoing import ChangeRecord

router = APIRouter(prefix="/v1/models/{name}", tags=["observations"])

_FORECASTS_IN_A_SEARCH = 20  # Searching one series for anomalies takes as long as so many.
_SCORED_IN_A_FORECAST = 10  # Scoring so many published forecasts takes as long as making one.
_APPEND = accepts(AppendRequest, {"data": {"ds": [1724, 1725], "y": [21, 40]}}, form=True)


DryRun = Annotated[bool, Query(description=DRY_RUN)]


@router.post("/observations", openapi_extra=_APPEND)
async def append_observations(
    request: Request, name: ModelName, dry_run: DryRun = False
) -> ChangeReply:
    """Add rows and series, or correct rows, with no refit. The same rows again change nothing."""
    body = await read_json_or_form(request)
    asked, backend = await parse_body(body, AppendRequest), body.backend
    check_limit(backend.settings, "max_rows", count_rows(asked.data), "rows")
    plan = appending(backend, asked)
    return await make_change(backend, name, asked.version, plan, dry_run or asked.dry_run)


@router.delete("/observations")
async def remove_observations(
    request: Request,
    name: ModelName,
    unique_id: SeriesInQuery = None,
    start: Annotated[str | None, Query(alias="from", description="The first time to go.")] = None,
    end: Annotated[str | None, Query(alias="to", description="The last time to go.")] = None,
    version: VersionInQuery = None,
    dry_run: DryRun = False,
) -> ChangeReply:
    """Remove rows. Those in the middle of a series become missing, and those at an end go."""

    def plan(opened: OpenModel) -> PlannedChange:
        layout = opened.version.header.layout
        return removing.remove_rows(StoredRows(opened.series), layout, unique_id, start, end)

    return await make_change(backend_of(request), name, version, plan, dry_run)


@router.delete("/series")
async def retire_series(
    request: Request,
    name: ModelName,
    unique_id: SeriesInQuery = None,
    version: VersionInQuery = None,
    dry_run: DryRun = False,
) -> ChangeReply:
    """Take series out of the model, with their rows."""

    def plan(opened: OpenModel) -> PlannedChange:
        return removing.retire_series(StoredRows(opened.series), unique_id)

    return await make_change(backend_of(request), name, version, plan, dry_run)


@router.get("/changes")
def list_changes(
    request: Request, name: ModelName, limit: Limit = PAGE_SIZE, cursor: NumberCursor = None
) -> Page[ChangeRecord]:
    """The appends, removals and retirements, newest first."""
    rows = undoing.list_changes(backend_of(request).database, name, before=cursor, limit=limit + 1)
    return page_of(rows, limit, lambda row: (row.id, row))


@router.post("/changes/{change_id}/undo")
async def undo_change(
    request: Request, name: ModelName, change_id: Annotated[int, Path(ge=1, lt=2**63)]
) -> ChangeRecord:
    """Take one change back, as if it had never been sent. Later changes stay."""
    backend = backend_of(request)
    backend.require(Weight.MEDIUM)
    return await backend.write(undoing.undo_change, name, change_id)


@router.get("/accuracy", response_model=LiveReport)
async def get_live_accuracy(
    request: Request,
    name: ModelName,
    version: VersionInQuery = None,
    unique_id: SeriesInQuery = None,
) -> Response:
    """The error and coverage of forecasts against what was appended since, and any drift.

    Published forecasts are scored if any has an outcome: those of all versions, unless one that is
    not `current` is named. Otherwise the version's forecasts are made afresh.
    """
    backend = backend_of(request)
    opened = await backend.open_model(name, version)
    series = await opened.count(unique_id)
    published = await off_loop(published_to_score, backend, opened, not opened.is_current)
    kept = sum(each.series for each in published) // _SCORED_IN_A_FORECAST
    forecasts = series * cutoffs_each(series) + kept
    hand_over_if_pretrained(backend, opened, forecasts)
    return await backend.run_over(
        forecasts,
        lambda: json_reply(live_report(backend, opened, unique_id, published)),
        light=not published,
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
        return table_reply(content, "anomalies", format, name)

    forecasts = _FORECASTS_IN_A_SEARCH * await opened.count(unique_id)
    hand_over_if_pretrained(backend, opened, forecasts)
    return await backend.run_over(forecasts, find)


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
        return table_reply(content, "history", format, name)

    # However few the series, they may be long.
    return await backend.run_over(await opened.count(unique_id), gather, light=False)


def _histories(opened: OpenModel, ids: list[str] | None, last: int | None) -> Iterator[Columns]:
    values = 0
    for series in opened.series.select_rows(ids):
        table = series.table(opened.version.header.layout, last)
        values += count_rows(table) * len(table)
        check_result_size(values, "ask for some series, or for the `last` rows")
        yield table
