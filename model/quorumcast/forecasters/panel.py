"""Many series end to end in flat arrays, on the wall clock, with their inputs and dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import wall_ticks
from quorumcast.forecasters.dates import BEFORE_FEAST, Dates, dates_of
from quorumcast.forecasters.descriptors import Descriptors


@dataclass(frozen=True)
class Panel:
    """Rows run by the wall clock, so that a season's phases stay in step over a clock change.

    y: (n_rows,), with NaN for a missing, hidden or future value
    closed: (n_rows,), the zeros that a season or an input foretold
    x: (n_rows, n_inputs + n_leads): the inputs, then each past input as it was its lead earlier
    date: (n_rows,), each row's place in `dates`
    starts: (n_series + 1,), each series' first row. first_ticks: (n_series,), its tick.
    ends: (n_series,), the row after each series' history
    ahead: (n_series, horizon), the rows of the steps to forecast
    static_codes, static_numbers: (n_series, n), with 0 and NaN for what is not known
    """

    y: Floats
    closed: Bools
    x: Floats
    date: Ints
    dates: Dates
    starts: Ints
    first_ticks: Ints
    ends: Ints
    ahead: Ints
    static_codes: Ints
    static_numbers: Floats

    @property
    def owner(self) -> Ints:
        """The series of each row."""
        return np.repeat(np.arange(len(self.ends)), np.diff(self.starts))

    def on_plain_dates(self, hidden: int) -> "Panel":
        """With the first `hidden` of the dates' keys blank in the steps ahead."""
        dates, date = self.dates, self.date.copy()
        keys, codes = dates.keys.copy(), dates.codes.copy()
        keys[:, :hidden] = keys[:, BEFORE_FEAST:] = 0
        codes[:, -1] = codes[:, -1].clip(max=1)  # the pattern with no holiday around
        date[self.ahead] += len(dates.day) * (date[self.ahead] > 0)
        both = Dates(
            np.tile(dates.day, 2),
            np.concatenate([dates.holiday, 0 * dates.holiday]),
            np.concatenate([dates.codes, codes]),
            np.concatenate([dates.keys, keys]),
        )
        return replace(self, date=date, dates=both)


def panel_of(
    series: Sequence[Series],
    descriptors: Descriptors,
    future: Floats,
    most_rows: int | None = None,
    closed: Sequence[Bools] = (),
) -> Panel:
    """The last `most_rows` of each series, and its `future` (n_series, horizon, n_inputs).

    closed: for each series, which of its last rows were closed
    """
    (horizon, n_inputs), leads = future.shape[1:], descriptors.leads
    counts = [min(each.length, most_rows or each.length) for each in series]
    ticks = [_ticks(each, count, horizon) for each, count in zip(series, counts, strict=True)]
    starts = np.cumsum([0, *(own.max() - own[0] + 1 for own in ticks)])
    y, x = np.full(starts[-1], np.nan), np.full((starts[-1], n_inputs + len(leads)), np.nan)
    ends, ahead = np.empty(len(series), np.int64), np.empty((len(series), horizon), np.int64)
    shut = np.zeros(starts[-1], dtype=bool)
    for index, (each, count, own) in enumerate(zip(series, counts, ticks, strict=True)):
        rows, record = (own - own[0]).clip(0) + starts[index], each.records[-1]
        y[rows[:count]] = record.y[-count:, 0]
        if closed and (flags := closed[index][-count:]).any():
            shut[rows[count - len(flags) : count]] = flags
        if n_inputs:
            x[rows, :n_inputs] = np.concatenate([record.x[-count:, :n_inputs], future[index]])
        for column, lead in enumerate(leads, start=n_inputs):
            source = np.arange(each.length - count, each.length + horizon) - lead
            known = (source >= 0) & (source < each.length)
            x[rows[known], column] = record.x[source[known], column]
        ends[index], ahead[index] = rows[count - 1] + 1, rows[count:]
    firsts = [int(own[0]) for own in ticks]
    dates, date = dates_of(series, descriptors, firsts, np.diff(starts).tolist())
    statics = descriptors.statics(series)
    return Panel(y, shut, x, date, dates, starts, np.array(firsts), ends, ahead, *statics)


def _ticks(series: Series, count: int, horizon: int) -> Ints:
    if series.calendar is None:
        return np.arange(count + horizon)
    ticks = wall_ticks(series.calendar, series.start + series.length - count, count + horizon)
    # Steps in an hour that the clocks repeat still come after the history.
    return np.concatenate([ticks[:count], ticks[count:].clip(ticks[count - 1] + 1)])
