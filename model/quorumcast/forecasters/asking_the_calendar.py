"""Asking the calendar before believing a finding.

What came at the same time in another year, or as far from the same holiday, is a season. It is left
in the history for the forecasters that know the dates, and earns no notice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.committee.batch import grouped
from quorumcast.committee.cleaning.findings import Finding, Findings
from quorumcast.committee.cleaning.usual import RECURS
from quorumcast.committee.committee import Committee
from quorumcast.committee.history import Notices, Start
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import (
    YEAR_DAYS,
    Almanac,
    almanac,
    easter_sundays,
    rows_in_year,
    years_around,
)
from quorumcast.data.time.calendar import Calendar
from quorumcast.data.time.public_holidays import PublicHolidays
from quorumcast.forecasters.closed_days import closed_days
from quorumcast.forecasters.descriptors import Descriptors

FEAST_REACH = 35  # A feast may lead or trail by so many days.
# A departure is measured from the rows within this share of a year, and from three at least.
NEARBY_YEAR, MIN_NEARBY = 0.06, 3
HORIZONS_AHEAD = 1.5  # A finding matters as a season once its anniversary is so near.
DAILY = 200  # A year of more rows than this is one of days.

_NO_ROWS_ON_HOLIDAYS = Notice(
    "closed", "the series has never had a row on such a holiday, which is taken to be closed"
)


def ask_the_calendar(
    series: Sequence[Series],
    descriptors: Descriptors,
    committee: Committee,
    start: Start,
    found: Findings,
    notices: Notices,
) -> tuple[Findings, Start]:
    """The findings that no date explains, and the start with what the dates add to it."""
    cleaned, cleaner, left = start.cleaned, committee.history_spec.cleaner, list(found)
    assert cleaned is not None and cleaner is not None
    closed, out, level = (each.copy() for each in start.risks[:3])
    width, steps, usual = cleaned.rows.end, closed.shape[1], start.usual.copy()
    end, lead = width + start.skipped, HORIZONS_AHEAD * committee.horizon
    judged, last_row = cleaned.kept | cleaned.odd, -1 - start.skipped
    keys = [(s.calendar, descriptors.holidays_of(s), s.start + s.length) for s in series]
    for alike in grouped(keys):
        calendar, holidays, origin = keys[alike[0]]
        if not (calendar and calendar.dated):
            continue
        facts = almanac(calendar, origin - end, end + steps, holidays)
        year = rows_in_year(calendar.frequency)
        for index in alike.tolist():
            notices[index] += (
                unknown_holidays(holidays, calendar, origin, steps) if holidays else ()
            )
            if not (found[index] or level[index, 0]):
                continue
            years = _OtherYears(cleaned.rest[index], judged[index], facts, year, holidays, calendar)
            left[index] = tuple(own for own in found[index] if not years.explain(own, end, lead))
            for seasonal in set(found[index]) - set(left[index]):
                values = cleaned.given[index, end + seasonal.first : end + seasonal.last + 1]
                usual[index, :, 0] = np.sort(np.append(usual[index], values))[[0, -1]]
            newest = [own for own in found[index] if own.last >= last_row]
            newest = newest or [Finding("set_aside", last_row, last_row)]
            if (level[index, 0] or out[index, 0]) and all(years.explain(f, end, 0) for f in newest):
                level[index], out[index] = 0, 0
        if year > DAILY and cleaner.zero_is_none:
            chance, never_seen = closed_days(facts, start, alike)
            closed[alike] = np.maximum(closed[alike], np.maximum(chance, never_seen))
            for index in alike[never_seen.any(axis=1)].tolist():
                notices[index].append(_NO_ROWS_ON_HOLIDAYS)
    risks = start.risks._replace(closed=closed, out=out, level=level)
    return left, start._replace(risks=risks, usual=usual)


@lru_cache(maxsize=256)
def unknown_holidays(
    holidays: PublicHolidays, calendar: Calendar, first: int, count: int
) -> tuple[Notice, ...]:
    """A notice if these ticks reach into years that the list of holidays does not cover."""
    years = holidays.unknown_years(years_around(almanac(calendar, first, count).day, 0))
    if not years:
        return ()
    span = f"{years[0]} to {years[-1]}" if len(years) > 1 else str(years[0])
    message = (
        f"most holidays of {holidays.code} are not known for {span}, and count as ordinary days"
    )
    return (Notice("holidays_unknown", message),)


@dataclass(frozen=True)
class _OtherYears:
    """One series' departures from its usual pattern, which count where they are `judged`."""

    rest: Floats
    judged: Bools
    facts: Almanac
    year: float
    holidays: PublicHolidays | None
    calendar: Calendar

    def explain(self, finding: Finding, end: int, lead: float) -> bool:
        """Whether a date may be its cause. `end` is the row after the history.

        If no other year has shown its dates, it gets the benefit of the doubt once they come round
        again, within `lead` rows.
        """
        first, last = end + finding.first, end + finding.last
        anniversary = bool(self.year) and lead > 0 and finding.first + self.year < lead
        if finding.code == "level_shift":
            # With more rows, the cleaning has seen that the level did not come back within a year.
            return anniversary and end - int(self.judged.argmax()) < (1 + NEARBY_YEAR) * self.year
        if finding.code != "set_aside":
            return False
        near = self.facts.holidays[first : last + 1, : 3 if self.year > DAILY else 1]
        if self.calendar.frequency.unit != "month" and near.any(axis=1).all():
            return True
        if not self.year or not (own := self._departure(first, last)):
            return False
        others = [self._departure(first + lag, last + lag) for lag in self._lags(first)]
        shares = [other / own for other in others if other is not None]
        return max(shares) > RECURS if shares else anniversary

    def _departure(self, first: int, last: int) -> float | None:
        """How far these rows lie from those nearby. None if most of them are yet to come."""
        inside = self.judged[first : last + 1]
        if first < 0 or 2 * len(inside) <= last - first or not inside.any():
            return None
        reach = max(round(NEARBY_YEAR * self.year), MIN_NEARBY, last - first)
        rows = np.r_[
            max(first - reach, 0) : first, last + 1 : min(last + 1 + reach, len(self.rest))
        ]
        if not len(nearby := np.sort(self.rest[rows[self.judged[rows]]])):
            return None
        return float(self.rest[first : last + 1][inside].mean() - nearby[len(nearby) // 2])

    def _lags(self, row: int) -> set[int]:
        """The distances to the same date, weekday and day of a feast, in the adjacent years."""
        day = self.facts.day[row]
        feasts, earlier, later = _moving_feasts(self.holidays, years_around(self.facts.day))
        near = np.abs(feasts - day) <= FEAST_REACH
        days = np.concatenate([earlier[near], later[near], [-366, -365, -364, 364, 365, 366]])
        lags = np.searchsorted(self.facts.day, day + days + self.facts.span[row] // 2, "right") - 1
        inside = (lags >= 0) & (day + days <= self.facts.day[-1])
        return set((lags[inside] - row).tolist())


@lru_cache(maxsize=64)
def _moving_feasts(holidays: PublicHolidays | None, years: range) -> tuple[Ints, Ints, Ints]:
    """The days of the feasts, and the distances to each one's like a year earlier and later."""
    days, keys = easter_sundays(years), np.zeros(len(years), np.int64)
    if holidays:
        days, keys = np.hstack([[days, keys], holidays.during(years)])
    distances = np.where(keys == keys[:, None], days - days[:, None], 0)
    nearest = (np.abs(distances - side * YEAR_DAYS).argmin(axis=1) for side in (-1, 1))
    earlier, later = (distances[np.arange(len(days)), each] for each in nearest)
    usual = round(YEAR_DAYS)
    return days, np.where(earlier < -DAILY, earlier, -usual), np.where(later > DAILY, later, usual)
