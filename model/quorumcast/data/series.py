"""One series: regular rows on a calendar."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from quorumcast.basics.arrays import Bools, Floats
from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record
from quorumcast.data.categories import labels_of
from quorumcast.data.columns import Layout
from quorumcast.data.labels import Label
from quorumcast.data.statics import Static
from quorumcast.data.table import Columns
from quorumcast.data.time.calendar import Calendar
from quorumcast.errors import UnknownSeries

Stored = TypeVar("Stored")


def key_of(unique_id: Label | None) -> str:
    """The text under which a series is stored: 7 and "7" are the same series."""
    return "" if unique_id is None else str(unique_id)


def tagged(notices: Iterable[Notice], unique_id: Label | None) -> list[Notice]:
    """Copies of these notices that name their series."""
    return [Notice(notice.code, notice.message, unique_id) for notice in notices]


def as_record(values: Floats, n_targets: int) -> Record:
    """Split rows of targets and drivers."""
    return Record(values[:, :n_targets], values[:, n_targets:])


def nullable(values: Floats) -> list[float | None]:
    """Floats for JSON, where a missing value is null."""
    return [None if value != value else value for value in values.tolist()]


@dataclass(frozen=True, slots=True)
class Series:
    """The regular rows of one series: one record, or one for each experiment on a plant.

    Forecasts and new observations continue the last record. `start` is the tick of its first
    row on `calendar`, and `experiment` its label. `static` follows `Layout.static_cols`.
    `new_labels` are the texts in appended inputs that training never saw. In a list of sales,
    `absent` marks the steps since training whose zeros only stand for the lack of a row.
    """

    id: Label | None
    records: tuple[Record, ...]
    calendar: Calendar | None = None
    start: int = 0
    experiment: Label | None = None
    static: Static = ()
    new_labels: tuple[str, ...] = ()
    absent: Bools | None = None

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
        records = (*self.records[:-1], Record(last.y[:length], last.x[:length]))
        absent = None if self.absent is None else self.absent[:length]
        return replace(self, records=records, absent=absent)

    def observed(self) -> "Series":
        """The series without its last rows that have no target."""
        y = self.records[-1].y
        if y[-1, 0] == y[-1, 0]:
            return self
        seen = np.flatnonzero(~np.isnan(y).all(axis=1))
        return self.until(int(seen[-1]) + 1) if len(seen) and seen[-1] + 1 < len(y) else self

    def table(self, layout: Layout, last: int | None = None) -> Columns:
        """The last record, or its `last` rows, as `unique_id`, `ds` and the other columns."""
        first = 0 if last is None else max(0, self.length - max(last, 1))
        record, times = self.records[-1], self.times(first, self.length - first)
        columns = np.hstack([record.y[first:], record.x[first:]]).T
        table: Columns = {} if self.id is None else {"unique_id": [self.id] * (self.length - first)}
        if times:
            table["ds"] = times
        for name, values in zip(layout.value_cols, columns, strict=True):
            labels = layout.labels_by_input.get(name)
            table[name] = labels_of(values, labels, self.new_labels) if labels else nullable(values)
        for name, value in zip(layout.static_cols, self.static, strict=True):
            table.setdefault(name, [value] * (self.length - first))
        return table


def look_up(stored: Mapping[str, Stored], unique_id: Label | None) -> Stored:
    """Get what is stored for the series of this id. Raises UnknownSeries."""
    try:
        return stored[key_of(unique_id)]
    except KeyError:
        raise UnknownSeries(f"the model has no series {unique_id!r}") from None
