"""Where a forecast starts: a stored series or a given `history`, and the `future` after it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.committee.task import Floats, Ints, Record
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.grid import Placer
from quorumcast.notices import Notice
from quorumcast.options import FitOptions
from quorumcast.rows import Rows, later_id_col, later_rows
from quorumcast.series import FittedSeries, Series, as_record, key_of
from quorumcast.tables.labels import Label
from quorumcast.tables.layout import Layout
from quorumcast.tables.table import Data, as_table, listing


class UnknownSeries(InvalidOption):
    """A `unique_id` that the model does not hold."""

    code = "unknown_series"


def look_up(stored: Mapping[str, FittedSeries], unique_id: Label | None) -> FittedSeries:
    """The stored series of this id."""
    try:
        return stored[key_of(unique_id)]
    except KeyError:
        raise UnknownSeries(f"the model has no series {unique_id!r}") from None


@dataclass(slots=True)
class Origin:
    """A committee, and the rows that its forecast continues."""

    fitted: FittedSeries
    series: Series
    options: FitOptions
    layout: Layout
    notices: list[Notice]

    @property
    def record(self) -> Record:
        """The history as arrays."""
        return self.series.records[-1]

    def future(
        self,
        table: "Data | None",
        horizon: int | None = None,
        columns: tuple[str, ...] | None = None,
    ) -> Floats:
        """A `future` table as (horizon, n_columns): by default all its rows, and `roles.known`."""
        names = self.layout.roles.known if columns is None else columns
        return Future(table, self.layout, names, self.notices).after(self, horizon)


def given_series(
    fitted: FittedSeries, rows: Rows, placer: Placer, layout: Layout, notices: list[Notice]
) -> Series:
    """The rows of a `history` table as a series with the trained time step."""
    experiment_col = layout.experiment_col and rows.table.find(layout.experiment_col)
    if experiment_col and len(experiments := rows.by_label(experiment_col)) > 1:
        label, rows = experiments[-1]
        notices.append(Notice("last_experiment", f"the history goes on from experiment {label!r}"))
    grid = placer.place(rows, notices, like=fitted.series.calendar)
    record = as_record(grid.values, len(layout.roles.targets))
    return Series(fitted.series.id, (record,), grid.calendar, grid.start)


@dataclass
class Future:
    """The columns `names` of a `future` table, which is read once however many series use it."""

    data: "Data | None"
    layout: Layout
    names: tuple[str, ...]
    notices: list[Notice]
    several_series: bool = False

    @cached_property
    def _rows(self) -> dict[str | None, Rows]:
        if self.data is None:
            raise InvalidOption(f"`future` must give {listing(self.names)} for the steps ahead")
        table = as_table(self.data)
        id_col = later_id_col(table, self.layout)
        if id_col is None and self.several_series:
            raise InvalidData(
                f"`future` needs the column {self.layout.id_col!r} to name its series"
            )
        rows = later_rows(table, self.layout, self.names, "`future`", self.notices)
        return {id_col and key_of(label): part for label, part in rows.by_label(id_col)}

    def check(self) -> None:
        """Refuse a table that is wrong for every series."""
        if self.names:
            _ = self._rows
        elif self.data is not None:
            message = "`future` was ignored: the model has no `inputs` or `controls`"
            self.notices.append(Notice("future_ignored", message))

    def after(self, origin: Origin, horizon: int | None) -> Floats:
        """The rows for the steps after `origin`: matched by time if both have times."""
        if not self.names:
            return np.empty((horizon or (0 if self.data is None else len(as_table(self.data))), 0))
        rows = self._rows.get(None) or self._rows.get(origin.series.key)
        if rows is None:
            raise InvalidData("`future` has no rows for this series")
        values = rows.checked_values([], beside=self._past(origin))
        horizon = horizon or len(values)
        if len(values) < horizon:
            raise InvalidData(f"too few rows in `future`: have {len(values)}, need {horizon}")
        order = _steps_ahead(origin, rows, horizon)
        values = values[order]
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values))[0]
            place = rows.describe(int(order[row]), (rows.names[column],))
            raise InvalidData(f"`future`, {place} is missing; every step ahead needs a value")
        return values

    def _past(self, origin: Origin) -> Floats:
        drivers = self.layout.roles.drivers
        return origin.record.x[:, [drivers.index(name) for name in self.names]]


def _steps_ahead(origin: Origin, rows: Rows, horizon: int) -> Ints:
    """Which of `rows` belongs to each step ahead."""
    series, steps = origin.series, np.arange(horizon)
    if rows.times is None:
        return steps
    if series.calendar is None:
        return np.argsort(rows.times.local(0), kind="stable")[:horizon]
    ticks = Placer(origin.options).ticks_on(series.calendar, rows, rows.times)
    ahead = ticks - (series.start + series.length)
    wanted = np.flatnonzero((ahead >= 0) & (ahead < horizon))
    counts = np.bincount(ahead[wanted], minlength=horizon)
    if (counts != 1).any():
        step = int((counts != 1).argmax())
        (time,) = series.calendar.labels(series.start + series.length + step, 1)
        raise InvalidData(
            f"`future` has {counts[step]} rows for {time}, step {step + 1} ahead, and needs one"
        )
    steps[ahead[wanted]] = wanted
    return steps
