"""Loading a stored version's series on demand, a block at a time, with the changes since."""

from collections.abc import Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from quorumcast.basics.batches import cut_by_size, in_batches
from quorumcast.basics.records import Record
from quorumcast.data.changes import follow
from quorumcast.data.series import Series, key_of
from quorumcast.data.table_end import TableEnd
from quorumcast.errors import InvalidData, QuorumcastError
from quorumcast.fitting.batch import fit_newcomers
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.refusals import Refusal, report_refusals
from quorumcast.model import Model
from quorumcast.options.header import Header
from quorumcast.storage.fitted import read_fitted
from quorumcast_service.cache import Cache
from quorumcast_service.catalogue import ID_BYTES, Catalogue, load_catalogue
from quorumcast_service.series_ends import SeriesEnds
from quorumcast_worker.errors import Conflict
from quorumcast_worker.store.blocks import BlockEntry, Version, load_blocks, load_ends
from quorumcast_worker.store.database import Database

# About the memory of a batch that has been forecast: so many times its stored bytes, with the
# arrays that it derives and keeps, and the objects of each series.
_GROWTH, _BATCH_BYTES, _SERIES_BYTES = 2, 65_536, 1_500
# A series that is cached alone, and a quick fit, share less than the series of a block do.
_ALONE_GROWTH, _QUICK_FIT_BYTES = 3 * _GROWTH, 4 * _SERIES_BYTES
_BYTES_IN_A_READ = 4 * 2**20
_NEWCOMERS_AT_ONCE = 1000
_UNSERVED = "series_not_trained"

LoadedBlock = dict[str, FittedSeries]


class NotCached(Exception):
    """Something would have to be read or fitted, and the caller cannot wait for that."""


@dataclass(frozen=True, eq=False)
class StoredSeries(Mapping[str, FittedSeries]):
    """A version's series at a revision, each loaded when it is asked for.

    Without a database it raises `NotCached` in place of loading, so it never blocks.
    If few series are asked for, each is cached `alone` too, ready for its next request.
    """

    cache: Cache
    version: Version
    revision: int
    database: Database | None
    alone: bool = False
    _held: dict[int, LoadedBlock | None] = field(default_factory=dict, init=False)

    @cached_property
    def catalogue(self) -> Catalogue:
        """The index of the series, from the cache if that is recent enough."""
        known: Catalogue | None = self.cache.get((self.version.id, "catalogue"))
        if known is not None and known.revision >= self.revision:
            return known
        loaded = load_catalogue(self._require_database(), self.version, self.revision, known)
        len(loaded)  # Here, and not later on the event loop.
        self.cache.put((self.version.id, "catalogue"), loaded, loaded.memory())
        return loaded

    def table_end(self) -> TableEnd:
        """Where the table ends after the changes."""
        return self._ends.table

    @cached_property
    def _ends(self) -> SeriesEnds:
        catalogue, name = self.catalogue, (self.version.id, "ends")
        ends: SeriesEnds | None = self.cache.get(name)
        if ends is not None and ends.log.keys() == catalogue.log.keys():
            return ends
        database = self._require_database()
        ends = ends or SeriesEnds.before_changes(load_ends(database, self.version))
        ends = ends.after(catalogue, self._own_rows) if ends.log or catalogue.log else ends
        self.cache.put(name, ends, ID_BYTES * (len(ends.now) + len(ends.trained)))
        return ends

    def __len__(self) -> int:
        return len(self.catalogue)

    def __iter__(self) -> Iterator[str]:
        return map(key_of, self.catalogue.ids())

    def __contains__(self, key: object) -> bool:
        return self.catalogue.is_trained(str(key)) or key in self.catalogue.newcomers

    def __getitem__(self, key: str) -> FittedSeries:
        if self.catalogue.is_trained(key):
            return self._alone(key) if self.alone else self._updated([self._trained(key)])[0]
        (outcome,) = self._fit([self.rows_of(key)])
        if isinstance(outcome, QuorumcastError):
            raise InvalidData(f"the new series {key!r} cannot be forecast: {outcome}")
        return outcome

    def rows_of(self, key: str) -> Series:
        """A series without its committee, for which a newcomer would have to be fitted."""
        if (series := self._own_rows(key)) is None:
            raise KeyError(key)
        return self._to_table_end(series)

    def _own_rows(self, key: str) -> Series | None:
        if not self.catalogue.is_trained(key):
            return self.catalogue.newcomers.get(key)
        return self._changed(self._trained(key).series)

    def _changed(self, trained: Series) -> Series:
        return (
            follow(trained.key, trained, self.catalogue.changes, self.catalogue.layout) or trained
        )

    def _to_table_end(self, series: Series) -> Series:
        """In a list of sales, add zeros from the series' last row to the table's newest."""
        grows = self.catalogue.layout.absent_is_zero and self.catalogue.log
        return self.table_end().extended(series) if grows else series

    def check_not_empty(self) -> None:
        """Refuse a version whose series were all retired, as separate changes can do."""
        if not len(self):
            raise Conflict(
                f"version {self.version.number} has no series left; undo a retirement, make "
                "another version current, or train again"
            )

    def model(self) -> Model:
        """The library's model over these series."""
        self.check_not_empty()
        model = Model.of(self.version.header, self, self.version.shared)
        return replace(model, unserved=self.unserved, stored_end=self.table_end)

    def header_without_unserved(self) -> Header:
        """The header with a notice for each series that `values()` lacks. Raises if all do."""
        self.check_not_empty()
        header, unserved = self.version.header, self.unserved()
        left_out = report_refusals(unserved, len(unserved) < len(self))
        earlier = (each for each in header.notices if each.code != _UNSERVED)
        return replace(header, notices=(*earlier, *(replace(n, code=_UNSERVED) for n in left_out)))

    def values(self) -> ValuesView[FittedSeries]:
        """Every series that has a committee, read a run of blocks at a time."""
        return _Values(self)

    def select_rows(self, ids: Sequence[str] | None) -> Iterator[Series]:
        """The rows of these series or totals, or of all series. No newcomer is fitted."""
        new = self.catalogue.newcomers
        if ids is None:
            self.check_not_empty()
            return chain((each.series for each in self.trained()), map(self.rows_of, new))
        others = iter(self.model().select([key for key in ids if key not in new]))
        return (
            self.rows_of(key) if key in new else next(others).series for key in dict.fromkeys(ids)
        )

    def trained(self) -> Iterator[FittedSeries]:
        """The series that were trained and not retired, in order."""
        catalogue = self.catalogue
        # A pass over more than this would only push everything else out of the cache.
        keep = sum(map(_memory, catalogue.blocks)) <= self.cache.capacity / 2
        for run in cut_by_size([entry.size for entry in catalogue.blocks], _BYTES_IN_A_READ):
            for block in self._blocks(catalogue.blocks[run], keep):
                kept = [fitted for key, fitted in block.items() if key not in catalogue.retired]
                yield from self._updated(kept)

    def fitted_newcomers(self) -> Iterator[FittedSeries]:
        """The series that came after training and can be forecast, each with a quick fit."""
        return (each for _, each in self._newcomers() if isinstance(each, FittedSeries))

    def unserved(self) -> list[Refusal]:
        """The new series that are too short to forecast, each with its refusal."""
        return [
            (each.id, InvalidData(f"its rows are stored, but it cannot be forecast: {why}"))
            for each, why in self._newcomers()
            if isinstance(why, QuorumcastError)
        ]

    def _newcomers(self) -> Iterator[tuple[Series, FittedSeries | QuorumcastError]]:
        for batch in in_batches(map(self.rows_of, self.catalogue.newcomers), _NEWCOMERS_AT_ONCE):
            yield from zip(batch, self._fit(batch), strict=True)

    def _updated(self, trained: list[FittedSeries]) -> list[FittedSeries]:
        """Apply the changes. A provisional committee is fitted again if its rows changed."""
        if not self.catalogue.log:
            return trained
        updated, stale = list(trained), []
        for place, fitted in enumerate(trained):
            if (series := self._to_table_end(self._changed(fitted.series))) is not fitted.series:
                updated[place] = fitted.with_series(series)
                stale += [place] if fitted.provisional else []
        refits = self._fit([updated[place].series for place in stale]) if stale else []
        for place, refit in zip(stale, refits, strict=True):
            if isinstance(refit, FittedSeries):
                updated[place] = refit
        return updated

    def _alone(self, key: str) -> FittedSeries:
        """A copy of one series that keeps no part of its block in memory."""
        name = self.version.id, self.catalogue.revision, key
        fitted: FittedSeries | None = self.cache.get(name)
        if fitted is None:
            (whole,) = self._updated([self._trained(key)])
            records = tuple(Record(r.y.copy(), r.x.copy()) for r in whole.series.records)
            series, entry = replace(whole.series, records=records), self.catalogue.block_of[key]
            fitted = replace(whole, series=series, batch=replace(whole).committee, index=0)
            self.cache.put(
                name, fitted, _BATCH_BYTES + _ALONE_GROWTH * entry.size // len(entry.ids)
            )
        return fitted

    def _trained(self, key: str) -> FittedSeries:
        """A series as it was trained. Within a request no block is read more than twice."""
        entry = self.catalogue.block_of[key]
        block = self._held.get(entry.position) or self.cache.get((self.version.id, entry.position))
        if block is None:
            (block,) = self._blocks([entry], True)
            self._held[entry.position] = block if entry.position in self._held else None
        return block[key]

    def _blocks(self, run: Sequence[BlockEntry], keep: bool) -> list[LoadedBlock]:
        blocks: list[LoadedBlock] = [
            self.cache.get((self.version.id, entry.position)) for entry in run
        ]
        if all(blocks):
            return blocks
        for index, content in enumerate(load_blocks(self._require_database(), self.version, run)):
            if not blocks[index]:
                fitted = read_fitted(content, self.version.shared)
                blocks[index] = {each.series.key: each for each in fitted}
                if keep:
                    entry = run[index]
                    self.cache.put((self.version.id, entry.position), blocks[index], _memory(entry))
        return blocks

    def _fit(self, series: Sequence[Series]) -> list[FittedSeries | QuorumcastError]:
        """Give series a quick fit. It is only cached, since it follows from their rows."""
        key = self.version.id, self.catalogue.revision, series[0].key, len(series)
        fitted: list[FittedSeries | QuorumcastError] | None = self.cache.get(key)
        if fitted is None:
            self._require_database()
            fitted = fit_newcomers(series, self.version.header, self.version.shared)
            self.cache.put(key, fitted, _BATCH_BYTES + _QUICK_FIT_BYTES * len(series))
        return fitted

    def _require_database(self) -> Database:
        if self.database is None:
            raise NotCached
        return self.database


def _memory(entry: BlockEntry) -> int:
    return _GROWTH * entry.size + _BATCH_BYTES + _SERIES_BYTES * len(entry.ids)


class _Values(ValuesView[FittedSeries]):
    def __init__(self, series: StoredSeries) -> None:
        super().__init__(series)
        self._series = series

    def __iter__(self) -> Iterator[FittedSeries]:
        return chain(self._series.trained(), self._series.fitted_newcomers())

    def __len__(self) -> int:
        return len(self._series) - len(self._series.unserved())


@dataclass(frozen=True, eq=False)
class StoredRows(Mapping[str, Series]):
    """A view of a version's series without their committees, for which none is fitted."""

    stored: StoredSeries

    def __getitem__(self, key: str) -> Series:
        return self.stored.rows_of(key)

    def __contains__(self, key: object) -> bool:
        return key in self.stored

    def __iter__(self) -> Iterator[str]:
        self.stored.check_not_empty()
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)
