"""The forecasts that were published: their list, and each as JSON or as a file."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from quorumcast.data.table import Columns
from quorumcast.results import Publication
from quorumcast.storage.published import publication_from_blob
from quorumcast_service.backend import backend_of, off_loop
from quorumcast_service.forecasts.schemas import PublishedReply
from quorumcast_service.helpers.weights import Weight
from quorumcast_service.http.fields import ModelName, SeriesInQuery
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
from quorumcast_worker.store import published
from quorumcast_worker.store.published import PublishedSummary

router = APIRouter(prefix="/v1/models/{name}/forecasts", tags=["forecasts"])

ForecastId = Annotated[int, Path(ge=1, lt=2**31 - 1)]
_LIGHT_ROWS, _MEDIUM_ROWS = 200, 100_000


@router.get("")
def list_published_forecasts(
    request: Request, name: ModelName, limit: Limit = PAGE_SIZE, cursor: NumberCursor = None
) -> Page[PublishedSummary]:
    """The forecasts that were published and have not expired, newest first."""
    database = backend_of(request).database
    rows = published.list_published(database, name, before=cursor, limit=limit + 1)
    return page_of(rows, limit, lambda row: (row.id, row))


@router.get("/latest", response_model=PublishedReply, responses=TABLE_FILES)
async def get_latest_forecast(
    request: Request, name: ModelName, unique_id: SeriesInQuery = None, format: Format = "json"
) -> Response:
    """The newest published forecast: a fixed address for a spreadsheet or a BI tool."""
    return await _published(request, name, None, unique_id, format)


@router.get("/{forecast_id}", response_model=PublishedReply, responses=TABLE_FILES)
async def get_published_forecast(
    request: Request,
    name: ModelName,
    forecast_id: ForecastId,
    unique_id: SeriesInQuery = None,
    format: Format = "json",
) -> Response:
    """A published forecast as it was given. In a file, a joined id's parts are columns too."""
    return await _published(request, name, forecast_id, unique_id, format)


@router.delete("/{forecast_id}", status_code=204)
async def withdraw_forecast(request: Request, name: ModelName, forecast_id: ForecastId) -> None:
    """Delete a published forecast, so that it is no longer served or scored."""
    await backend_of(request).write(published.delete_published, name, forecast_id)


async def _published(
    request: Request, name: str, number: int | None, ids: list[str] | None, file_format: str
) -> Response:
    backend = backend_of(request)
    summary = await off_loop(published.find_published, backend.database, name, number)
    backend.require(Weight.of(summary.rows, _LIGHT_ROWS, _MEDIUM_ROWS))

    def reply() -> Response:
        blob = published.load_published(backend.database, name, summary.id)
        publication = publication_from_blob(blob, ids)
        forecast = publication.forecast
        content = {"version": summary.version, "published": summary, "notices": forecast.notices}
        if file_format != "json":
            content["forecast"] = _with_id_parts(publication)
            return table_reply(content, "forecast", file_format, name, f"forecast-{summary.id}")
        content |= {"forecast": forecast.table, "future": None if ids else publication.future}
        return json_reply(content | ({"paths": forecast.paths} if forecast.paths else {}))

    return await off_loop(reply)


def _with_id_parts(publication: Publication) -> Columns:
    table = publication.forecast.table
    parts = {
        name: [by_id.get(unique_id) for unique_id in table["unique_id"]]
        for name, by_id in publication.id_parts.items()
        if name not in table
    }
    return {"unique_id": table["unique_id"], **parts, **table} if parts else table
