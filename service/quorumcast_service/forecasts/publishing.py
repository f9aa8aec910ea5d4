"""Keeping what a forecast said, and scoring it against what followed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from quorumcast.data.labels import Label
from quorumcast.evaluation.published import publication_of, published_report
from quorumcast.model import Model
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast, LiveReport, Publication, ScorableForecast
from quorumcast.storage.published import publication_blob, scorable_from_blob
from quorumcast_service.backend import Backend, OpenModel
from quorumcast_service.forecasts.schemas import ForecastRequest
from quorumcast_service.http.bodies import part_of
from quorumcast_worker.errors import NotFound
from quorumcast_worker.store.published import (
    PublishedSummary,
    comparable_published,
    load_published,
    store_published,
)

# A report reads the newest published forecasts, up to so many of them and so many rows in all.
_FORECASTS_SCORED, _ROWS_SCORED = 2_000, 10_000_000


def keep(
    backend: Backend, opened: OpenModel, model: Model, asked: ForecastRequest, forecast: Forecast
) -> tuple[Publication, PublishedSummary]:
    """Store a forecast that has the columns to be scored, for `forecast_retention_days`."""
    options = part_of(asked, ForecastOptions)
    publication = publication_of(forecast, model, options, asked.future)
    table = publication.forecast.table
    times = table.get("ds") or [None]
    facts = {
        "series": len(set(table.get("unique_id", [None]))),
        "rows": len(table["yhat"]),
        "start": min(times),
        "end": max(times),
        "options": options.model_dump(mode="json", exclude_defaults=True, exclude={"unique_id"}),
    }
    blob, days = publication_blob(publication), backend.settings.forecast_retention_days
    return publication, store_published(backend.database, opened.version, facts, blob, days)


def published_to_score(
    backend: Backend, opened: OpenModel, only_its_own: bool
) -> list[PublishedSummary]:
    """The published forecasts that a report on this version reads, newest first."""
    found = comparable_published(backend.database, opened.version, only_its_own, _FORECASTS_SCORED)
    rows = 0
    for count, each in enumerate(found):
        if (rows := rows + each.rows) > _ROWS_SCORED and count > 1:
            return found[:count]
    return found


def live_report(
    backend: Backend,
    opened: OpenModel,
    ids: Sequence[Label] | None,
    published: Sequence[PublishedSummary],
) -> LiveReport:
    """The live accuracy of some series or all, from these published forecasts if they allow."""

    def scorable() -> Iterator[ScorableForecast]:
        for each in published:
            with suppress(NotFound):  # It was withdrawn meanwhile.
                blob = load_published(backend.database, opened.version.model, each.id)
                yield from filter(None, [scorable_from_blob(blob)])

    return published_report(list(opened.in_bulk.subjects(ids)), scorable())
