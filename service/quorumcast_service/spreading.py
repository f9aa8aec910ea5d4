"""Work on thousands of series, shared among short-lived processes.

Threads would take one core between them, and slow every light request meanwhile. Each process
reads its own run of series from the database, so only the results cross between processes.
"""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from functools import partial
from multiprocessing import get_context
from typing import TypeVar

from sqlalchemy import URL

from quorumcast.data.table import Data
from quorumcast.errors import QuorumcastError
from quorumcast.evaluation.monitoring import LiveScore, score_live, summarise_live
from quorumcast.forecasting.table import stack_tables
from quorumcast.model import Model
from quorumcast.options import ForecastOptions
from quorumcast.results import Forecast, LiveReport
from quorumcast_service.cache import Cache, StoredSeries
from quorumcast_service.settings import ApiSettings
from quorumcast_worker.errors import StoreError
from quorumcast_worker.orphans import exit_when_orphaned
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.series import Version, split_version

T = TypeVar("T")

_MOST_PROCESSES = 8


def forecast_all(
    settings: ApiSettings, stored: StoredSeries, options: ForecastOptions, future: "Data | None"
) -> Forecast:
    """The same as the model's own forecast of every series, without paths."""
    parts = _spread(settings, stored, partial(Model.forecast_with, options=options, future=future))
    notices = dict.fromkeys(notice for part in parts for notice in part.notices)
    return Forecast(stack_tables(part.table for part in parts), tuple(notices))


def score_all(settings: ApiSettings, stored: StoredSeries) -> LiveReport:
    """The same as the model's own live report."""
    return summarise_live(score for part in _spread(settings, stored, _scores) for score in part)


def _scores(model: Model) -> list[LiveScore]:
    return score_live(model.subjects())


def _spread(settings: ApiSettings, stored: StoredSeries, work: Callable[[Model], T]) -> list[T]:
    """The results of `work` on each run of series, in order."""
    database = stored.require_database()
    count = min(len(stored) // settings.series_per_process, settings.workers, _MOST_PROCESSES)
    if count:
        task = partial(_work_on_part, database.engine.url, work)
        start = partial(_start, os.getpid(), settings.worker_nice)
        with ProcessPoolExecutor(count, get_context("spawn"), start) as pool:
            results = list(pool.map(task, split_version(database, stored.version, count)))
        if None not in results:
            return [result for result in results if result is not None]
    # Whether a refused part refuses the request depends on the others, so the whole model decides.
    return [work(stored.model())]


def _start(parent: int, nice: int) -> None:
    exit_when_orphaned(parent)
    os.nice(nice)


def _work_on_part(url: URL, work: Callable[[Model], T], part: Version) -> T | None:
    with closing(Database(url)) as database, suppress(QuorumcastError, StoreError):
        return work(StoredSeries(Cache(1), part, 0, database).model())
    return None
