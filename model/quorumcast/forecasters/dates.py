"""The calendar's facts about each row, as small codes and as keys of effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import Almanac, almanac, years_around
from quorumcast.data.time.calendar import Calendar
from quorumcast.data.time.public_holidays import PublicHolidays
from quorumcast.forecasters.descriptors import Descriptors

# Days from Easter Sunday: Carnival, Holy Week, Ascension, Whitsun and Corpus Christi.
EASTER_DAYS = (-48, -47, -4, -3, -2, -1, 0, 1, 2, 39, 40, 49, 50, 60)
EASTER_WEEKS = (-2, -1, 0, 1)
SATURDAY_AND_SUNDAY = (5, 6)

N_CODES = 4  # hour, weekday, month, and the pattern of holidays around the row
CODE_SIZES = (25, 8, 13, 9)
# The keys under which a date's effects are looked up, in the order that they are fitted.
N_AROUND = 7
KIND_OF_DAY, HOLIDAY_NAME = slice(0, N_AROUND), slice(N_AROUND, 2 * N_AROUND)
EASTER, MONTH_END, DAY_OF_MONTH, DAY_OF_YEAR = range(2 * N_AROUND, 2 * N_AROUND + 4)
# The next and the last feast that moves: its key times `FEAST_DAYS`, plus the days to or from it.
BEFORE_FEAST, AFTER_FEAST, N_KEYS = range(DAY_OF_YEAR + 1, DAY_OF_YEAR + 4)
FEAST_DAYS = 36
# What an explanation hides: the keys before this place, and those of the feasts.
HOLIDAYS, ALL_DATES = EASTER + 1, N_KEYS


@dataclass(frozen=True)
class Dates:
    """The calendar's facts. Row 0 stands for no date, and a code or key of 0 for none.

    day, holiday: (n_dates,)
    codes: (n_dates, N_CODES), small numbers that the networks learn a vector for
    keys: (n_dates, N_KEYS)
    """

    day: Ints
    holiday: Floats
    codes: Ints
    keys: Ints


def days_of_rest(weekday: Ints, holidays: PublicHolidays | None) -> Ints:
    """0 for a working day, 1 for the first day of the weekend, and 2 for its last."""
    weekend = (holidays.weekend if holidays else None) or SATURDAY_AND_SUNDAY
    return np.asarray(np.isin(weekday, weekend) * 1 + (weekday == weekend[-1]))


def dates_of(
    series: Sequence[Series], descriptors: Descriptors, firsts: list[int], counts: list[int]
) -> tuple[Dates, Ints]:
    """One run of dates for all the series that share a calendar, a holidays and a last row."""
    runs: dict[tuple[Calendar, PublicHolidays | None, int], list[int]] = {}
    for index, each in enumerate(series):
        if each.calendar and each.calendar.dated:
            key = (each.calendar, descriptors.holidays_of(each), firsts[index] + counts[index])
            runs.setdefault(key, []).append(index)
    parts = [_NO_DATE]
    date, starts, total = np.zeros(sum(counts), np.int64), np.cumsum([0, *counts]), 1
    for (calendar, holidays, end), members in runs.items():
        longest = max(counts[index] for index in members)
        parts.append(_keyed(calendar, end - longest, longest, holidays))
        total += longest
        for index in members:
            date[starts[index] : starts[index + 1]] = np.arange(total - counts[index], total)
    columns = zip(*((each.day, each.holiday, each.codes, each.keys) for each in parts), strict=True)
    return Dates(*map(np.concatenate, columns)), date


_NO_DATE = Dates(
    np.zeros(1, np.int64),
    np.zeros(1),
    np.zeros((1, N_CODES), np.int64),
    np.zeros((1, N_KEYS), np.int64),
)


@lru_cache(maxsize=32)
def _keyed(calendar: Calendar, start: int, count: int, public: PublicHolidays | None) -> Dates:
    """Those facts of `count` ticks that mean something for rows of this length."""
    facts, frequency = almanac(calendar, start, count, public), calendar.frequency
    monthly = frequency.unit == "month"
    weekly = frequency.unit == "day" and frequency.count > 1
    daily = not monthly and not weekly
    holidays = facts.holidays * (np.arange(N_AROUND) < (7 if daily else 3 * weekly))
    pattern = 1 + (holidays[:, :3] > 0) @ np.array([1, 2, 4])
    hour, weekday = (facts.hour + 1) * (frequency.unit == "clock"), (facts.weekday + 1) * daily
    keys = np.zeros((len(facts.day), N_KEYS), np.int64)
    keys[:, HOLIDAY_NAME] = holidays
    feasts = EASTER_DAYS if daily else EASTER_WEEKS if weekly else ()
    keys[:, EASTER] = np.isin(facts.from_easter, feasts) * (facts.from_easter + 100)
    if daily:
        # All working days are one kind of day. A holiday's eve that is itself one is no eve.
        kinds = (holidays > 0) * (1 + days_of_rest(facts.weekday, public))[:, None]
        kinds[:, 1:] *= holidays[:, :1] == 0
        keys[:, KIND_OF_DAY] = kinds
        keys[:, MONTH_END] = (facts.to_month_end < 3) * (facts.to_month_end + 1)
    if not monthly:
        keys[:, DAY_OF_MONTH] = facts.day_of_month + 1
        keys[:, DAY_OF_YEAR] = facts.day_of_year + 1
    if public and not monthly:
        keys[:, [BEFORE_FEAST, AFTER_FEAST]] = _around_feasts(facts, public).T
    codes = np.stack([hour, weekday, (facts.month + 1) * monthly, pattern], axis=1)
    # For months and quarters, the feast that moves between them stands for the holidays.
    holiday = facts.from_easter == 0 if monthly else holidays[:, 0] > 0
    return Dates(facts.day, holiday.astype(np.float64), codes, keys)


# Forecasts from many origins have runs of dates of their own, but mostly the same years.
_moving_feasts = lru_cache(maxsize=32)(PublicHolidays.moving_feasts)


def _around_feasts(facts: Almanac, public: PublicHolidays) -> Ints:
    """(2, n_rows): the keys of the middle day of each row, before a moving feast and after one."""
    days, feasts = _moving_feasts(public, years_around(facts.day))
    days, feasts = np.r_[-(10**9), days, 10**9], np.r_[0, feasts, 0]
    middle = facts.day + facts.span // 2
    nearest = np.searchsorted(days, middle, "right") - np.arange(2)[:, None]
    distances = np.abs(days[nearest] - middle)
    return np.asarray((feasts[nearest] * FEAST_DAYS + distances) * (distances < FEAST_DAYS))
