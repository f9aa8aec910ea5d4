"""A table's columns as numbers and times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.basics.records import LARGEST_VALUE
from quorumcast.data.categories import read_input
from quorumcast.data.columns import Layout
from quorumcast.data.labels import group_rows, read_labels
from quorumcast.data.missing_codes import missing_code
from quorumcast.data.numbers import read_numbers, refuse_number
from quorumcast.data.statics import Static
from quorumcast.data.table import Table
from quorumcast.data.time.calendar import Times
from quorumcast.data.time.coverage import Extent
from quorumcast.data.time.zones import converted_to, localised
from quorumcast.data.times import read_times
from quorumcast.errors import InvalidData


@dataclass
class TableFacts:
    """What all `Rows` of one table have in common.

    columns: the table's name for each of the layout's columns that was read.
    extent: the span of all its times, where a step without a row means zero.
    """

    table: Table
    layout: Layout
    columns: Mapping[str, str]
    time_cols: tuple[str, ...]
    extent: Extent | None = None


@dataclass(slots=True)
class Rows:
    """Some rows of a table, read as numbers and times but not yet put on a calendar.

    values: (n_rows, len(names)), with NaN for a missing value and infinity for an unreadable one.
    timeless: the rows whose time is unreadable.
    source: the rows that these were taken from, and which of them; None for the whole table.
    static: the static inputs that the table gives, once the rows are those of one series.
    """

    facts: TableFacts
    values: Floats
    times: Times | None
    timeless: Bools | None = None
    source: "tuple[Rows, Ints | slice] | None" = None
    static: Static = ()

    @property
    def table(self) -> Table:
        """The table that the rows are in."""
        return self.facts.table

    @property
    def names(self) -> tuple[str, ...]:
        """The table's names for the columns of `values`."""
        return tuple(self.facts.columns.values())

    def readable_times(self) -> Times:
        """The distinct times, of rows that have any."""
        assert self.times is not None
        times = self.times if self.timeless is None else self.times[np.flatnonzero(~self.timeless)]
        return times.distinct()

    def take(self, rows: Ints | slice) -> "Rows":
        """A subset of these rows."""
        timeless = None if self.timeless is None else self.timeless[rows]
        times = self.times and self.times[rows]
        return Rows(self.facts, self.values[rows], times, timeless, (self, rows), self.static)

    def split(self, labels: Sequence[Any], codes: Ints) -> list[tuple[Any, "Rows"]]:
        """The rows of each label. `codes` gives a label for every row of the whole table."""
        if len(labels) == 1:
            return [(labels[0], self)]
        own = self.part_of(codes)
        return [(labels[own[rows][0]], self.take(rows)) for rows in group_rows(own)]

    def part_of(self, whole: NDArray[Any]) -> NDArray[Any]:
        """These rows' part of an array over the whole table."""
        return whole if self.source is None else whole[self._in_table(np.arange(len(self.values)))]

    def _in_table(self, rows: Any) -> Any:
        if self.source is None:
            return rows
        parent, taken = self.source
        return parent._in_table(taken.start + rows if isinstance(taken, slice) else taken[rows])

    def by_label(self, name: str) -> list[tuple[Any, "Rows"]]:
        """The rows of each label in the column `name`."""
        return self.split(*read_labels(self.table, name))

    def describe(self, row: int, names: tuple[str, ...] = ()) -> str:
        """Name a row's cells, by default its time, and say where they are."""
        return self.table.describe(int(self._in_table(row)), *(names or self.facts.time_cols))

    def checked_values(self, notices: list[Notice], beside: Floats | None = None) -> Floats:
        """The values, with codes made missing. Refuses a cell that is no number or no time.

        beside: earlier rows of the series, which show what is far outside the data.
        """
        if self.timeless is not None and self.timeless.any():
            raise InvalidData(
                f"{self.describe(int(self.timeless.argmax()))} is not a time like the others; "
                "use one format, such as 2024-01-31 or 2024-01-31T09:30:00"
            )
        layout = self.facts.layout
        for position, (role, name) in enumerate(self.facts.columns.items()):
            column = self.values[:, position]
            low, high = _extremes(column)
            if low < -LARGEST_VALUE or high > LARGEST_VALUE:
                wild = np.flatnonzero(np.abs(column) > LARGEST_VALUE)
                raise refuse_number(self.table, name, self._in_table(wild))
            if not layout.missing_codes or role in layout.labels_by_input:
                continue
            past = None if beside is None else beside[:, position]
            while code := missing_code(column, low, high, past):
                coded = column == code
                column[coded] = np.nan
                message = (
                    f"column {name!r}: {code:.12g} was taken as missing, {coded.sum()} times; "
                    "turn `missing_codes` off if it is real"
                )
                notices.append(Notice("missing_code", message))
                low, high = _extremes(column)
        return self.values


def _extremes(column: Floats) -> tuple[float, float]:
    return float(np.fmin.reduce(column)), float(np.fmax.reduce(column))


def read_rows(facts: TableFacts, notices: list[Notice]) -> Rows:
    """Read all rows of a table as numbers and times, a whole column at once."""
    table, layout = facts.table, facts.layout
    values = np.empty((len(table), len(facts.columns)))
    for position, (role, name) in enumerate(facts.columns.items()):
        if role in layout.roles.inputs:
            values[:, position] = read_input(table, name, role, layout, notices)
        else:
            flags = role not in layout.roles.targets
            values[:, position] = read_numbers(table, name, notices, flags=flags)
    if not facts.time_cols:
        return Rows(facts, values, None)
    return Rows(facts, values, *read_times(table, facts.time_cols, notices))


def put_in_zone(rows: Rows, zone: str | None, series: Ints) -> None:
    """Convert the rows' times to the clock of `zone`. `series` numbers each row's series."""
    if not (zone and rows.times and rows.times.dated) or rows.times.zone == zone:
        return
    if rows.times.offsets is not None:
        rows.times = converted_to(zone, rows.times)
        return
    rows.times, unclear = localised(zone, rows.times.values, series)
    if unclear.any():
        raise InvalidData(
            f"{rows.describe(int(unclear.argmax()))} is skipped or repeated when the clocks change "
            f"in {zone}; remove the row, write it with its offset, or train without `timezone` "
            "if the times ignore clock changes"
        )
