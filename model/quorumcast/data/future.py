"""A `future` table: the inputs and controls for the steps after each series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.data.columns import Layout
from quorumcast.data.grid import Placer
from quorumcast.data.later import later_groups
from quorumcast.data.options import ColumnOptions
from quorumcast.data.rows import Rows
from quorumcast.data.series import Series, key_of
from quorumcast.data.table import Data, as_table, listing
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.notices import Notice


@dataclass
class Future:
    """The columns `names` of a `future` table, which is read once however many series use it.

    A table that names no series is for all of them.
    """

    data: "Data | None"
    layout: Layout
    options: ColumnOptions
    names: tuple[str, ...]
    notices: list[Notice]
    several_series: bool = False

    @cached_property
    def _rows(self) -> dict[str | None, Rows]:
        if self.data is None:
            raise InvalidOption(f"`future` must give {listing(self.names)} for the steps ahead")
        table = as_table(self.data)
        groups = later_groups(table, self.layout, self.names, "`future`", self.notices)
        return {None if label is None else key_of(label): rows for label, rows in groups}

    def check(self) -> None:
        """Refuse a table that is wrong for every series."""
        if self.names:
            _ = self._rows
        elif self.data is not None:
            message = "`future` was ignored: the model has no `inputs` or `controls`"
            self.notices.append(Notice("future_ignored", message))

    def after(self, series: Series, horizon: int | None) -> Floats:
        """The rows for the steps after `series`: matched by time if both have times."""
        if not self.names:
            return np.empty((horizon or (0 if self.data is None else len(as_table(self.data))), 0))
        rows = self._rows.get(None) or self._rows.get(series.key)
        if rows is None:
            raise InvalidData("`future` has no rows for this series")
        values = rows.checked_values([], beside=self._past(series))
        horizon = horizon or len(values)
        if len(values) < horizon:
            raise InvalidData(f"too few rows in `future`: have {len(values)}, need {horizon}")
        order = _steps_ahead(series, rows, horizon, self.options)
        values = values[order]
        if np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values))[0]
            place = rows.describe(int(order[row]), (rows.names[column],))
            raise InvalidData(f"`future`, {place} is missing; every step ahead needs a value")
        return values

    def _past(self, series: Series) -> Floats:
        drivers = self.layout.roles.drivers
        return series.records[-1].x[:, [drivers.index(name) for name in self.names]]


def _steps_ahead(series: Series, rows: Rows, horizon: int, options: ColumnOptions) -> Ints:
    """Which of `rows` belongs to each step ahead."""
    steps = np.arange(horizon)
    if rows.times is None:
        return steps
    if series.calendar is None:
        return np.argsort(rows.times.local(0), kind="stable")[:horizon]
    ticks = Placer(options).ticks_on(series.calendar, rows, rows.times)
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
