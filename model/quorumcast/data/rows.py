"""A table's columns as numbers and times, split into the rows of each series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.data.categories import read_categories
from quorumcast.data.columns import Layout
from quorumcast.data.labels import group_rows, read_labels
from quorumcast.data.missing_codes import may_be_code, missing_code
from quorumcast.data.numbers import read_numbers
from quorumcast.data.statics import Static
from quorumcast.data.table import Table
from quorumcast.data.time.calendar import Times
from quorumcast.data.times import read_times
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice
from quorumcast.records import LARGEST_VALUE


@dataclass(slots=True)
class Rows:
    """Some rows of a table, in the table's order.

    values: (n_rows, len(names)), with NaN for a missing value and infinity for an unreadable one.
    timeless: the rows whose time is unreadable.
    source: the rows that these were taken from, and which of them; None for the whole table.
    categorical: the columns of `values` that hold codes of labels.
    static: the static inputs that the table gives, once the rows are those of one series.
    """

    table: Table
    names: tuple[str, ...]
    time_cols: tuple[str, ...]
    values: Floats
    times: Times | None
    timeless: Bools | None = None
    source: "tuple[Rows, Ints | slice] | None" = None
    categorical: tuple[int, ...] = ()
    static: Static = ()

    def take(self, rows: Ints | slice) -> "Rows":
        """A subset of these rows."""
        return Rows(
            self.table,
            self.names,
            self.time_cols,
            self.values[rows],
            self.times and self.times[rows],
            None if self.timeless is None else self.timeless[rows],
            (self, rows),
            self.categorical,
            self.static,
        )

    def split(self, labels: Sequence[Any], codes: Ints) -> list[tuple[Any, "Rows"]]:
        """The rows of each label. `codes` gives a label for every row of the whole table."""
        if len(labels) == 1:
            return [(labels[0], self)]
        own = self.part_of(codes)
        return [(labels[own[rows][0]], self.take(rows)) for rows in group_rows(own)]

    def part_of(self, whole: NDArray[Any]) -> NDArray[Any]:
        """These rows' part of an array over the whole table."""
        return whole if self.source is None else self.source[0].part_of(whole)[self.source[1]]

    def by_label(self, name: str | None) -> list[tuple[Any, "Rows"]]:
        """The rows of each label in the column `name`; without one, all rows under None."""
        return self.split(*read_labels(self.table, name)) if name else [(None, self)]

    def describe(self, row: int, names: tuple[str, ...] = ()) -> str:
        """Name a row's cells, by default its time, and say where they are."""
        row = int(self.part_of(self.table.row_numbers)[row])
        return self.table.describe(row, *(names or self.time_cols))

    def odd(self) -> Bools:
        """The rows in which anything is missing, unreadable or perhaps a code."""
        ordinary = np.abs(self.values) <= LARGEST_VALUE
        odd = (~ordinary | may_be_code(self.values)).any(axis=1)
        return np.asarray(odd if self.timeless is None else odd | self.timeless)

    def checked_values(self, notices: list[Notice], beside: Floats | None = None) -> Floats:
        """The values, with codes made missing. Refuses a cell that is no number or no time.

        beside: earlier rows of the series, which show what is far outside the data.
        """
        if self.timeless is not None and self.timeless.any():
            raise InvalidData(
                f"{self.describe(int(self.timeless.argmax()))} is not a time like the others; "
                "use one format, such as 2024-01-31 or 2024-01-31T09:30:00"
            )
        for position, name in enumerate(self.names):
            column = self.values[:, position]
            low, high = float(np.fmin.reduce(column)), float(np.fmax.reduce(column))
            if low < -LARGEST_VALUE or high > LARGEST_VALUE:
                row = int((np.abs(column) > LARGEST_VALUE).argmax())
                raise InvalidData(
                    f"{self.describe(row, (name,))} is not a finite number; "
                    "leave a missing value empty or null"
                )
            context = column if beside is None else np.concatenate([beside[:, position], column])
            if (code := missing_code(context, low, high)) is not None:
                coded = column == code
                column[coded] = np.nan
                message = f"column {name!r}: {code:.12g} was taken as missing, {coded.sum()} times"
                notices.append(Notice("missing_code", message))
        return self.values


def read_rows(
    table: Table,
    layout: Layout,
    columns: Mapping[str, str],
    time_cols: tuple[str, ...],
    notices: list[Notice],
) -> Rows:
    """Convert whole columns at once. `columns` gives the table's name for each of the layout's."""
    values, labels = np.empty((len(table), len(columns))), layout.labels_by_input
    for position, (role, name) in enumerate(columns.items()):
        if role in labels:
            values[:, position] = read_categories(table, name, labels[role], notices)
        else:
            flags = role not in layout.roles.targets
            values[:, position] = read_numbers(table, name, notices, flags=flags)
    times, timeless = read_times(table, time_cols, notices) if time_cols else (None, None)
    categorical = tuple(position for position, role in enumerate(columns) if role in labels)
    return Rows(
        table, tuple(columns.values()), time_cols, values, times, timeless, None, categorical
    )


def put_in_zone(rows: Rows, zone: str | None, series: Ints) -> None:
    """Tell the rows' times by the clock of `zone`. `series` numbers each row's series."""
    if not (zone and rows.times and rows.times.dated):
        return
    from quorumcast.data.time.zones import localised, told_in

    if rows.times.offsets is not None:
        rows.times = told_in(zone, rows.times)
        return
    rows.times, unclear = localised(zone, rows.times.values, series)
    if unclear.any():
        raise InvalidData(
            f"{rows.describe(int(unclear.argmax()))} is skipped or repeated when the clocks change "
            f"in {zone}; write it with its offset, or train without `timezone` if the times "
            "ignore clock changes"
        )
