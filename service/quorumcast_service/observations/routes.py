"""A model's data after training: adding to it, reading it, and scoring forecasts against it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from quorumcast.data.table import Columns, check_result_size
from quorumcast.forecasting.table import stack_tables
from quorumcast.results import LiveReport
from quorumcast_service.backend import Backend, OpenModel, backend_of
from quorumcast_service.http.bodies import read_json_or_form
from quorumcast_service.http.fields import ModelName, SeriesInQuery, VersionInQuery
from quorumcast_service.http.limits import check_limit, count_rows
from quorumcast_service.http.openapi import accepts
from quorumcast_service.http.replies import TABLE_FILES, Format, json_reply, table_reply
from quorumcast_service.observations.schemas import AppendReply, AppendRequest, HistoryReply
from quorumcast_service.spreading import score_all
from quorumcast_worker.store.registry import lock_model
from quorumcast_worker.store.series import save_observations

router = APIRouter(prefix="/v1/models/{name}", tags=["observations"])

_APPEND = accepts(AppendRequest, {"data": {"ds": [1724, 1725], "y": [21, 40]}}, form=True)


@router.post("/observations", openapi_extra=_APPEND)
async def append_observations(request: Request, name: ModelName) -> AppendReply:
    """Forecasts then start from the new end, with no refit. The same rows again change nothing."""
    body = await read_json_or_form(request)
    asked = await body.process(lambda: body.parse(AppendRequest))
    check_limit(body.backend.settings, "max_rows", count_rows(asked.data), "rows")
    opened = await body.backend.open_model(name, asked.version)
    return await body.process(lambda: _append(body.backend, opened, asked.data))


def _append(backend: Backend, opened: OpenModel, data: Any) -> AppendReply:
    """Merge outside the lock, and again inside it only if another append came between."""
    revision = opened.series.revision
    appended = opened.model.merge(data)
    if appended.changed:
        with backend.database.writing() as connection:
            if (revision := lock_model(connection, opened.version.model)) != opened.series.revision:
                appended = replace(opened.series, revision=revision).model().merge(data)
            if appended.changed:
                revision = save_observations(connection, opened.version, appended.changed)
    return AppendReply(
        version=opened.version.number,
        revision=revision,
        added=appended.added,
        corrected=appended.corrected,
        notices=list(appended.notices),
    )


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

    def score() -> Response:
        if unique_id is None:
            return json_reply(score_all(backend.settings, opened.series))
        return json_reply(opened.model.live_report(unique_id))

    return await backend.run_over(len(unique_id or opened.series), score)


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

    return await backend.run_over(len(unique_id or opened.series), gather)


def _histories(opened: OpenModel, ids: list[str] | None, last: int | None) -> Iterator[Columns]:
    values = 0
    for fitted in opened.model.select(ids):
        table = fitted.series.table(opened.version.header.layout, last)
        values += count_rows(table) * len(table)
        check_result_size(values, "ask for some series, or for the `last` rows")
        yield table
