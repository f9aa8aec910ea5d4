"""Dates written as numbers: 20230131, 2023013109, 202305, 2023.05 or a spreadsheet's 44957."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.time.calendar import NO_TIME, Times
from quorumcast.data.time.dates import parse_dates
from quorumcast.data.time.frequency import DAY, HOUR, MINUTE, SECOND
from quorumcast.data.time.shapes import SAYS_DATE, part_named
from quorumcast.errors import InvalidData

_EXCEL_DAY_OF_1970, _EXCEL_DAY_OF_2119 = 25_569, 80_000
_EXCEL_DAY_OF_2000, _EXCEL_DAY_OF_2050 = 36_526, 54_789
_FIRST_YEAR, _LAST_YEAR = 1600, 2200
_MAX_WEEK = 53
_DAYS_SAMPLED = 1_000  # So many of the first numbers show whether they are a spreadsheet's days.
_FIRST_CLOCKED_YEAR = 1900  # Ten digits that start with less are today's Unix seconds.


def as_dates(times: Times, name: str, in_file: bool, notices: list[Notice]) -> Times | None:
    """Numbers as dates, if all of them are dates of one form."""
    low, high = times.values.min(), times.values.max()
    if in_file and low >= _EXCEL_DAY_OF_1970 and high < _EXCEL_DAY_OF_2119:
        return _serials(times.values, name, notices)
    if times.values.dtype.kind == "f":
        packed = np.rint(times.values * 100)
        if not (low >= _FIRST_YEAR and high < _LAST_YEAR):
            return None
        exact = np.allclose(packed, times.values * 100, rtol=0, atol=1e-6)
        return year_and_number(packed.astype(np.int64), name, notices) if exact else None
    if _FIRST_YEAR <= low // 100 <= high // 100 <= _LAST_YEAR:
        return year_and_number(times.values, name, notices, packed=True)
    if _FIRST_YEAR <= low // 10_000 <= high // 10_000 <= _LAST_YEAR:
        return _days(times.values, name)
    return _days_with_clock(times.values, name)


def year_and_number(
    values: Ints, name: str, notices: list[Notice], packed: bool = False
) -> Times | None:
    """Read 202305 as month 5, or as week 5 if the name or a number past 12 says so."""
    rows, distinct = pd.factorize(values, sort=True)
    years, numbers = np.divmod(distinct, 100)
    part = part_named(name)
    weekly = part == "week" or int(numbers.max()) > 12
    if numbers.min() < 1 or numbers.max() > _MAX_WEEK:
        return None
    if part not in ("week", "month") and (weekly or not packed):
        # Without a name to go by, only the turn of a year tells these from other numbers.
        turns = (
            (np.diff(years) == 1) & (numbers[1:] == 1) & (numbers[:-1] >= (52 if weekly else 12))
        )
        if not turns.any():
            return None
    text = [f"{y}-{'W' * weekly}{n:02}" for y, n in zip(years, numbers, strict=True)]
    if weekly:
        notices.append(Notice("weeks_assumed", f"column {name!r} was read as ISO years and weeks"))
    dates = parse_dates(pd.Series(text, dtype="str"), name)
    return replace(dates, values=dates.values[rows])


def _days(values: Ints, name: str) -> Times | None:
    dates = _midnights(values, name)
    if (dates != NO_TIME).all():
        return Times(dates, dated=True)
    if (values % 100).min() >= 1 and (values % 100).max() <= _MAX_WEEK and np.ptp(values // 100):
        raise InvalidData(
            f"column {name!r} looks like dates without separators, but "
            f"{values[dates == NO_TIME][0]} is none; correct it, or write days as 2023-01-31"
        )
    return None


def _days_with_clock(values: Ints, name: str) -> Times | None:
    """2024040613, with minutes and seconds or without, if every number is such a time."""
    n_digits = len(str(values.max()))
    if n_digits not in (10, 12, 14):
        return None
    days, clock = np.divmod(values * 10 ** (14 - n_digits), 10**6)
    hours, minutes, seconds = clock // 10_000, clock // 100 % 100, clock % 100
    if not _FIRST_CLOCKED_YEAR <= days.min() // 10_000 <= days.max() // 10_000 <= _LAST_YEAR:
        return None
    if clock.max() > 240_000 or max(minutes.max(), seconds.max()) > 59:
        return None
    midnights = _midnights(days, name)
    if (midnights == NO_TIME).any():
        return None
    return Times(midnights + hours * HOUR + minutes * MINUTE + seconds * SECOND, dated=True)


def _midnights(days: Ints, name: str) -> Ints:
    rows, distinct = pd.factorize(days)
    return np.asarray(parse_dates(pd.Series(distinct).astype("str"), name).values[rows])


def _serials(days: Floats, name: str, notices: list[Notice]) -> Times | None:
    """A spreadsheet's day numbers, if the column's name or the lengths of months show them."""
    gaps = set(np.diff(np.unique(days[:_DAYS_SAMPLED])).tolist())
    monthly = len(gaps) > 1 and (gaps <= {28, 29, 30, 31} or gaps <= {89, 90, 91, 92})
    part = part_named(name)
    named = SAYS_DATE.search(name) or part == "day"
    # A time of day is a fraction with more decimals than anyone gives a count of seconds.
    timed = (np.abs(days[:_DAYS_SAMPLED] - days[:_DAYS_SAMPLED].round(3)) > 1e-6).mean() > 0.5
    timed &= days.min() >= _EXCEL_DAY_OF_2000 and days.max() < _EXCEL_DAY_OF_2050
    if not (named or monthly or timed or (part == "week" and gaps == {7})):
        return None
    notices.append(Notice("serial_dates", f"column {name!r} was read as Excel's day numbers"))
    seconds = np.rint((days - _EXCEL_DAY_OF_1970) * (DAY // SECOND)).astype(np.int64)
    return Times(seconds * SECOND, dated=True)
