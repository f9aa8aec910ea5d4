"""A bounded cache of versions and their series, and the lazy mapping that a `Model` reads.

Versions never change, and a series' key holds the model's revision, so no entry is ever stale.
"""

import threading
from collections.abc import Hashable, Iterator, Mapping, ValuesView
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.model import Model
from quorumcast_worker.store.database import Database
from quorumcast_worker.store.series import Loaded, Version, load_series, stream_series

# A series that has been forecast, with the arrays that its committee derives and keeps, takes more
# memory than its bytes in the store: about this factor and overhead.
_GROWTH, _OVERHEAD = 6, 65_536
# A pass over more series than this would only push everything else out of the cache.
_MOST_SERIES_AT_ONCE = 1000


class Cache:
    """Least recently used out first, by estimated bytes. Safe across threads."""

    def __init__(self, capacity: int) -> None:
        self._entries = LRUCache[Hashable, tuple[Any, int]](capacity, lambda entry: entry[1])
        self._lock = threading.Lock()

    @property
    def size(self) -> float:
        return self._entries.currsize

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
        return entry and entry[0]

    def put(self, key: Hashable, value: object, stored_bytes: int) -> None:
        size = _GROWTH * stored_bytes + _OVERHEAD
        if size <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = (value, size)


class NotCached(Exception):
    """A series would have to come from the database, and the caller cannot wait for that."""


@dataclass(frozen=True)
class StoredSeries(Mapping[str, FittedSeries]):
    """A version's series at a revision, each loaded when it is asked for.

    Without a database it raises `NotCached` in place of loading, so it never blocks.
    """

    cache: Cache
    version: Version
    revision: int
    database: Database | None

    def __len__(self) -> int:
        return self.version.series

    def __iter__(self) -> Iterator[str]:
        return (fitted.series.key for fitted in self.in_order())

    def __getitem__(self, key: str) -> FittedSeries:
        fitted: FittedSeries | None = self.cache.get((self.version.id, self.revision, key))
        if fitted is not None:
            return fitted
        loaded = load_series(self.require_database(), self.version, key)
        if loaded is None:
            raise KeyError(key)
        self._keep(loaded)
        return loaded.fitted

    def model(self) -> Model:
        return Model.of(self.version.header, self)

    def values(self) -> ValuesView[FittedSeries]:
        return _Values(self)

    def in_order(self) -> Iterator[FittedSeries]:
        if keys := self.cache.get((self.version.id, self.revision)):
            yield from map(self.__getitem__, keys)
            return
        small, keys = len(self) <= _MOST_SERIES_AT_ONCE, []
        for loaded in stream_series(self.require_database(), self.version):
            if small:
                self._keep(loaded)
                keys.append(loaded.fitted.series.key)
                if len(keys) == len(self):
                    self.cache.put((self.version.id, self.revision), keys, sum(map(len, keys)))
            yield loaded.fitted

    def _keep(self, loaded: Loaded) -> None:
        key = (self.version.id, self.revision, loaded.fitted.series.key)
        self.cache.put(key, loaded.fitted, loaded.size)

    def require_database(self) -> Database:
        if self.database is None:
            raise NotCached
        return self.database


class _Values(ValuesView[FittedSeries]):
    def __init__(self, series: StoredSeries) -> None:
        super().__init__(series)
        self._series = series

    def __iter__(self) -> Iterator[FittedSeries]:
        return self._series.in_order()
