"""One series, before and after its committee is trained. Each is stored on its own."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from quorumcast.blobs import Arrays, open_blob, to_blob
from quorumcast.committee.committee import Committee
from quorumcast.committee.packing import pack, unpack
from quorumcast.committee.task import Floats, Record
from quorumcast.notices import Notice
from quorumcast.tables.labels import Label
from quorumcast.tables.layout import Layout
from quorumcast.tables.table import Columns
from quorumcast.time.calendar import Calendar
from quorumcast.time.frequency import Frequency


def key_of(unique_id: Label | None) -> str:
    """The text under which a series is stored: 7 and "7" are the same series."""
    return "" if unique_id is None else str(unique_id)


def tagged(notices: Iterable[Notice], unique_id: Label | None) -> list[Notice]:
    """Notices that name their series."""
    return [Notice(notice.code, notice.message, unique_id) for notice in notices]


def as_record(values: Floats, n_targets: int) -> Record:
    """Split rows of targets and drivers."""
    return Record(values[:, :n_targets], values[:, n_targets:])


def nullable(values: Floats) -> list[float | None]:
    """Floats for JSON, where a missing value is null."""
    return [None if value != value else value for value in values.tolist()]


@dataclass(frozen=True)
class Series:
    """The regular rows of one series: one record, or one for each experiment on a plant.

    Forecasts and new observations continue the last record. `start` is the tick of its first
    row on `calendar`, and `experiment` its label.
    """

    id: Label | None
    records: tuple[Record, ...]
    calendar: Calendar | None = None
    start: int = 0
    experiment: Label | None = None

    @property
    def key(self) -> str:
        """The id as text."""
        return key_of(self.id)

    @property
    def n_rows(self) -> int:
        """The rows of all records."""
        return sum(len(record.y) for record in self.records)

    @property
    def length(self) -> int:
        """The rows of the last record."""
        return len(self.records[-1].y)

    def times(self, first_row: int, count: int) -> list[Any] | None:
        """The `ds` of rows of the last record, or past it. None for a series without times."""
        return self.calendar.labels(self.start + first_row, count) if self.calendar else None

    def times_ahead(self, horizon: int) -> list[Any] | None:
        """The `ds` of the next steps."""
        return self.times(self.length, horizon)

    def extent(self) -> dict[str, Any]:
        """The series' name and size, and the step and span of its last record."""
        first, last = (self.times(row, 1) or [None] for row in (0, self.length - 1))
        return {
            "unique_id": self.id,
            "rows": self.n_rows,
            "freq": self.calendar and str(self.calendar.frequency),
            "start": first[0],
            "end": last[0],
        }

    def until(self, length: int) -> "Series":
        """The series as it was when its last record had `length` rows."""
        last = self.records[-1]
        return replace(self, records=(*self.records[:-1], Record(last.y[:length], last.x[:length])))

    def table(self, layout: Layout, last: int | None = None) -> Columns:
        """The last record, or its `last` rows, as `unique_id`, `ds` and the numeric columns."""
        first = 0 if last is None else max(0, self.length - max(last, 1))
        record, times = self.records[-1], self.times(first, self.length - first)
        columns = map(nullable, np.hstack([record.y[first:], record.x[first:]]).T)
        table: Columns = {} if self.id is None else {"unique_id": [self.id] * (self.length - first)}
        if times:
            table["ds"] = times
        return table | dict(zip(layout.value_cols, columns, strict=True))

    def to_bytes(self) -> bytes:
        """The series as arrays and JSON."""
        return to_blob(*_parts(self))

    @staticmethod
    def from_bytes(blob: bytes) -> "Series":
        """The inverse of `to_bytes`."""
        with open_blob(blob) as (meta, arrays):
            return _from_parts(meta, arrays)


def _parts(series: Series) -> tuple[dict[str, Any], Arrays]:
    calendar = series.calendar
    meta = {
        "id": series.id,
        "calendar": calendar and {**vars(calendar), "frequency": vars(calendar.frequency)},
        "start": series.start,
        "experiment": series.experiment,
        "lengths": [len(record.y) for record in series.records],
    }
    return meta, {
        "y": np.concatenate([record.y for record in series.records]),
        "x": np.concatenate([record.x for record in series.records]),
    }


def _from_parts(meta: Any, arrays: Arrays) -> Series:
    records, row = [], 0
    for length in meta["lengths"]:
        records.append(Record(arrays["y"][row : row + length], arrays["x"][row : row + length]))
        row += length
    if calendar := meta["calendar"]:
        calendar = Calendar(**{**calendar, "frequency": Frequency(**calendar["frequency"])})
    return Series(meta["id"], tuple(records), calendar, meta["start"], meta["experiment"])


@dataclass(frozen=True)
class FittedSeries:
    """A series with its committee. Rows past `trained_length` were appended after training."""

    series: Series
    committee: Committee
    trained_length: int

    @property
    def notices(self) -> tuple[Notice, ...]:
        """The compromises of its training."""
        return tuple(tagged(self.committee.notices, self.series.id))

    def with_series(self, series: Series) -> Self:
        """The same committee on newer observations."""
        return replace(self, series=series)

    def describe(self) -> dict[str, Any]:
        """The series' extent, and what its committee decided and why."""
        from quorumcast.control.readiness import readiness

        series = self.series
        return series.extent() | {
            "appended_rows": series.length - self.trained_length,
            "experiments": len(series.records),
            "committee": self.committee.describe(),
            "readiness": readiness(self.committee, series.until(self.trained_length).records),
        }

    def to_bytes(self) -> bytes:
        """The series and its committee as arrays and JSON."""
        meta, arrays = _parts(self.series)
        committee, weights = pack(self.committee)
        meta |= {"committee": committee, "trained_length": self.trained_length}
        return to_blob(meta, {**arrays, "committee": weights})

    @classmethod
    def from_bytes(cls, blob: bytes) -> Self:
        """The inverse of `to_bytes`."""
        with open_blob(blob) as (meta, arrays):
            committee = unpack(meta["committee"], arrays["committee"])
            return cls(_from_parts(meta, arrays), committee, meta["trained_length"])
