"""The periods that a forecast's steps are summed over: so many steps, or those of the calendar."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import wall_ticks
from quorumcast.data.time.calendar import MONTH, Calendar
from quorumcast.data.time.frequency import DAY, FIRST_MONDAY, WEEK
from quorumcast.errors import InvalidOption
from quorumcast.options import SumOver

_MONTHS = {"M": 1, "Q": 3, "Y": 12}
_NAMES = {"W": "week", "M": "month", "Q": "quarter", "Y": "year"}


@dataclass(frozen=True)
class Periods:
    """How the steps ahead of a series fall into the rows of its forecast.

    firsts: the first step of each period, counted from zero
    begun: how many steps of the first period lie in the history
    cut_short: whether the horizon ends before the last period does
    """

    firsts: tuple[int, ...]
    horizon: int
    begun: int = 0
    cut_short: bool = False

    @property
    def lengths(self) -> Ints:
        """The number of steps ahead in each period."""
        return np.diff([*self.firsts, self.horizon])

    @cached_property
    def steps(self) -> list[int]:
        """The first step ahead in each period, counted from one."""
        return [first + 1 for first in self.firsts]

    @cached_property
    def sizes(self) -> list[int]:
        """The number of steps in each period, those in the history included."""
        first, *others = self.lengths.tolist()
        return [first + self.begun, *others]

    def times(self, series: Series) -> list[Any]:
        """The `ds` of each period's first step."""
        times = series.times_ahead(self.horizon) or []
        if len(self.firsts) < self.horizon:
            times = [times[first] for first in self.firsts]
        if self.begun:
            times[:1] = series.times(series.length - self.begun, 1) or []
        return times

    def sums(self, values: Floats) -> Floats:
        """From (…, n_steps, n_targets) to (…, n_periods, n_targets)."""
        if len(self.firsts) == self.horizon:
            return values
        return np.add.reduceat(values, self.firsts, axis=-2)

    def observed(self, series: Series) -> tuple[Floats, int]:
        """(n_periods, n_targets): what the history adds to each sum; and its missing values.

        A missing value counts as the mean of as many of the newest values as the period has steps.
        """
        y = series.records[-1].y
        sums, rows = np.zeros((len(self.firsts), y.shape[1])), y[max(len(y) - self.begun, 0) :]
        # A series adds nothing before its first value.
        missing = np.isnan(rows) & np.logical_or.accumulate(~np.isnan(y))[len(y) - len(rows) :]
        sums[0], steps = np.nansum(rows, axis=0), self.sizes[0]
        for target in np.flatnonzero(missing.any(axis=0)):
            newest = y[~np.isnan(y[:, target]), target][-steps:]
            sums[0, target] += missing[:, target].sum() * newest.mean()
        return sums, int(missing.sum())


def periods_of(series: Series, horizon: int, sum_over: SumOver | None) -> Periods:
    """The periods after a series' last row. Without `sum_over`, each step is one."""
    if not isinstance(sum_over, str):
        return _counted(horizon, sum_over or 1)
    if series.calendar is None or not series.calendar.dated:
        raise InvalidOption(
            f"sum_over: sums by {_NAMES[sum_over]} need dates; give a number of steps instead"
        )
    return _of_calendar(series.calendar, series.start + series.length, horizon, sum_over)


@lru_cache(maxsize=64)
def _counted(horizon: int, count: int) -> Periods:
    return Periods(tuple(range(0, horizon, count)), horizon, cut_short=horizon % count > 0)


@lru_cache(maxsize=256)
def _of_calendar(calendar: Calendar, tick: int, horizon: int, unit: str) -> Periods:
    """A step belongs to the period that its date lies in. Weeks begin on Monday."""
    frequency, length = calendar.frequency, _MONTHS.get(unit, WEEK / MONTH) * MONTH
    step = frequency.count * {"clock": 1, "day": DAY, "month": MONTH}[frequency.unit]
    if step > round(length):
        raise InvalidOption(f"sum_over: a step of {frequency} is longer than a {_NAMES[unit]}")

    def period_at(start: int, count: int) -> Ints:
        times = calendar.times_at(wall_ticks(calendar, start, count))
        if unit == "W":
            return np.asarray((times - FIRST_MONDAY) // WEEK)
        return np.asarray(times.view("M8[us]").astype("M8[M]").view(np.int64) // _MONTHS[unit])

    ahead = period_at(tick, horizon + 1)
    firsts = (0, *(np.flatnonzero(np.diff(ahead[:-1])) + 1).tolist())
    before = range(tick - int(1.2 * length / step) - 2, tick)
    begun = len(before) - bisect_left(before, ahead[0], key=lambda at: period_at(at, 1)[0])
    return Periods(firsts, horizon, begun, bool(ahead[-1] == ahead[-2]))


CUT_SHORT = Notice(
    "period_incomplete",
    "the horizon ends within the last period, whose row sums only its first `steps`; "
    "a longer `horizon` completes it",
)


def filled_in(count: int) -> Notice:
    """The notice that a period which has begun lacks some of its stored values."""
    message = f"{count} missing values of the period that has begun count as the recent mean"
    return Notice("period_filled", message)
