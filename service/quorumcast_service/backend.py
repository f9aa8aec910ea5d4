"""What routes reach through: the settings, the database, stored models and spare threads."""

import asyncio
from collections.abc import Callable, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from quorumcast.model import Model
from quorumcast_service.cache import Cache
from quorumcast_service.helpers.weights import HandOver, Weight
from quorumcast_service.series_loading import NotCached, StoredSeries
from quorumcast_service.settings import ApiSettings
from quorumcast_worker.errors import Unavailable
from quorumcast_worker.store.blocks import Version, load_version
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.jobs import STATUS_OF_JOB
from quorumcast_worker.store.lookups import CURRENT, HEAD, explain_absence

P = ParamSpec("P")
T = TypeVar("T")
Peek = Callable[..., tuple[Any, ...] | None]

_PEEK_SECONDS = 3  # A database that is silent for longer over a quick read counts as away.
# Writers wait for each other's locks, and must leave the threads to requests that only read.
_WRITING_THREADS = 4
# The most series that are light work to forecast, and the most that are medium.
LIGHT_SERIES, MEDIUM_SERIES = 10, 5000
# About the memory of a cached version: its header, and multiples of its notices' text and of its
# shared forecasters' stored bytes.
_HEADER_BYTES, _NOTICE_GROWTH, _SHARED_GROWTH = 16_384, 2, 3


@dataclass(frozen=True)
class OpenModel:
    """One version of a model, with the changes to its rows so far.

    is_current: whether it was asked for as `current`, and not by a number or another alias
    """

    series: StoredSeries
    is_current: bool

    @property
    def version(self) -> Version:
        """The version without its series."""
        return self.series.version

    @property
    def model(self) -> Model:
        """The library's model, for use on one series. It reads the database on first use."""
        return replace(self.series, alone=True).model()

    @property
    def in_bulk(self) -> Model:
        """The library's model for many series, which stay in their stored batches."""
        return self.series.model()

    async def count(self, named: Sized | None = None) -> int:
        """About how many series a request is about: those that it names, or all.

        Those of a hierarchy depend on each other.
        """
        if named is not None and not self.version.header.options.hierarchy:
            return len(named)
        if self.version.series > LIGHT_SERIES or self.series.revision == self.version.since:
            return self.version.series
        return await self.run_light(lambda model: len(model.series))

    async def run_light(self, work: Callable[[Model], T]) -> T:
        """Do brief `work` on the event loop if its series are cached, else in a thread."""
        cached = StoredSeries(self.series.cache, self.version, self.series.revision, None, True)
        with suppress(NotCached):
            return work(cached.model())
        return await off_loop(work, self.model)


class Backend:
    """What the routes of one process share.

    capacity: the most work that this process does itself for the request in hand.
    """

    def __init__(self, settings: ApiSettings, database: Database, is_helper: bool = False) -> None:
        self.is_helper = is_helper
        self.settings = settings
        self.database = database
        self.cache = Cache(settings.cache_bytes)
        self.stopping = False
        self.can_hand_over: Callable[[], bool] = lambda: True
        self.capacity = Weight.LIGHT
        self._head = database.prepare_peek(HEAD)
        self._status = database.prepare_peek(STATUS_OF_JOB)
        self._peeker = ThreadPoolExecutor(1, "peek")
        self._checker = ThreadPoolExecutor(1, "check")
        self._writers = CapacityLimiter(_WRITING_THREADS)

    async def open_model(self, name: str, version: int | str | None = None) -> OpenModel:
        """Open a model's version by its number or an alias.

        One indexed read each time is what lets any number of API processes see a new version,
        a moved alias or appended rows at once.
        """
        version = CURRENT if version is None else version
        number, alias = (version, "") if isinstance(version, int) else (None, version)
        head = await self._peek(self._head, name=name, number=number, alias=alias)
        if head is None:
            raise await off_loop(explain_absence, self.database, name, version)
        version_id, revision = head
        stored = self.cache.get(version_id)
        if stored is None:
            stored = await off_loop(load_version, self.database, version_id)
            notices = _NOTICE_GROWTH * sum(len(notice.message) for notice in stored.header.notices)
            size = _HEADER_BYTES + notices + _SHARED_GROWTH * stored.shared_bytes
            self.cache.put(version_id, stored, size)
        series = StoredSeries(self.cache, stored, revision, self.database)
        return OpenModel(series, version == CURRENT)

    async def job_status(self, job_id: str) -> str | None:
        """A job's status by one quick read, or None if there is no such job."""
        row = await self._peek(self._status, job_id=job_id)
        return row[0] if row else None

    async def check_database(self) -> None:
        """Raise `Unavailable` unless the database could take a request now."""
        await _soon(self._checker.submit(self.database.check))

    async def _peek(self, peek: Peek, **parameters: Any) -> tuple[Any, ...] | None:
        if self.database.is_local:
            return peek(**parameters)
        return await _soon(self._peeker.submit(peek, **parameters))

    def require(self, weight: Weight) -> None:
        """Hand the request to a helper if it is too much here. Call before changing anything."""
        if weight > self.capacity:
            raise HandOver(weight)

    async def run_heavy(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Do work that may take seconds and much memory. It ends if the client leaves."""
        self.require(Weight.HEAVY)
        return await off_loop(work, *args, **kwargs)

    async def run_over(self, series: int, work: Callable[[], T], *, light: bool = True) -> T:
        """Do work as heavy as forecasting so many series. Unless `light`, only in a helper."""
        self.require(Weight.of(series, LIGHT_SERIES if light else -1, MEDIUM_SERIES))
        return await off_loop(work)

    async def run_writing(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Do work that writes to the database, in turn with other such work."""
        return await to_thread.run_sync(partial(work, *args, **kwargs), limiter=self._writers)

    async def write(
        self, change: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call one of the store's functions that write."""
        return await self.run_writing(change, self.database, *args, **kwargs)


async def _soon(asked: Future[T]) -> T:
    try:
        return await asyncio.wait_for(asyncio.wrap_future(asked), _PEEK_SECONDS)
    except TimeoutError:
        raise Unavailable from None


async def off_loop(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do blocking work in a thread."""
    return await to_thread.run_sync(partial(work, *args, **kwargs))


def backend_of(request: Request) -> Backend:
    """The backend of the process that answers a request."""
    backend: Backend = request.app.state.backend
    return backend
