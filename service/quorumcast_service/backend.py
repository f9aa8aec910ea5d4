"""What routes reach through: the settings, the database, stored models and spare threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Request

from quorumcast.model import Model
from quorumcast_service.cache import Cache, NotCached, StoredSeries
from quorumcast_service.settings import ApiSettings
from quorumcast_worker.errors import Unavailable
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.jobs import STATUS_OF_JOB
from quorumcast_worker.store.registry import CURRENT, HEAD, explain_absence
from quorumcast_worker.store.series import Version, load_version

P = ParamSpec("P")
T = TypeVar("T")
Peek = Callable[..., tuple[Any, ...] | None]

_PEEK_SECONDS = 3
# Threads share one interpreter, so more at once would add memory and no speed.
_HEAVY_THREADS = 2
HEAVY_SERIES = 1000


@dataclass(frozen=True)
class OpenModel:
    """One version of a model, with the observations appended so far."""

    series: StoredSeries

    @property
    def version(self) -> Version:
        return self.series.version

    @property
    def model(self) -> Model:
        """The library's model. Its series load on first use, so use it off the event loop."""
        return self.series.model()

    async def run_light(self, work: Callable[[Model], T]) -> T:
        """Do brief `work` on the event loop if its series are cached, else in a thread."""
        cached = StoredSeries(self.series.cache, self.version, self.series.revision, None)
        with suppress(NotCached):
            return work(cached.model())
        return await off_loop(work, self.model)


class Backend:
    def __init__(self, settings: ApiSettings, database: Database) -> None:
        self.settings = settings
        self.database = database
        self.cache = Cache(settings.cache_bytes)
        self.stopping = False
        self._head = database.prepare_peek(HEAD)
        self._status = database.prepare_peek(STATUS_OF_JOB)
        self._peeker = ThreadPoolExecutor(1, "peek")
        self._heavy = CapacityLimiter(_HEAVY_THREADS)

    async def open_model(self, name: str, version: int | str | None = None) -> OpenModel:
        """Resolve a number or an alias.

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
            self.cache.put(version_id, stored, sum(len(n.message) for n in stored.header.notices))
        return OpenModel(StoredSeries(self.cache, stored, revision, self.database))

    async def job_status(self, job_id: str) -> str | None:
        row = await self._peek(self._status, job_id=job_id)
        return row[0] if row else None

    async def _peek(self, peek: Peek, **parameters: Any) -> tuple[Any, ...] | None:
        if self.database.is_local:
            return peek(**parameters)
        asked = self._peeker.submit(peek, **parameters)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(asked), _PEEK_SECONDS)
        except TimeoutError:
            raise Unavailable from None

    async def run_heavy(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Do work that may take seconds and much memory in a thread, only a few at a time."""
        return await to_thread.run_sync(partial(work, *args, **kwargs), limiter=self._heavy)

    async def run_over(self, series: int, work: Callable[[], T]) -> T:
        """Do work on so many series in a thread, as heavy work if they are many."""
        return await (self.run_heavy(work) if series > HEAVY_SERIES else off_loop(work))


async def off_loop(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do blocking work in a thread."""
    return await to_thread.run_sync(partial(work, *args, **kwargs))


def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend
