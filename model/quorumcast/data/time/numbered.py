"""Dates that are written as numbers: 20230131, 202305, 2023.05 or a spreadsheet's 44957."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from quorumcast.arrays import Floats, Ints
from quorumcast.data.time.calendar import NO_TIME, Times
from quorumcast.data.time.dates import parse_dates
from quorumcast.data.time.frequency import DAY, SECOND
from quorumcast.data.time.shapes import part_named
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice

_EXCEL_DAY_OF_1970, _EXCEL_DAY_OF_2119 = 25_569, 80_000
_EXCEL_DAY_OF_2000, _EXCEL_DAY_OF_2050 = 36_526, 54_789
_FIRST_YEAR, _LAST_YEAR = 1600, 2200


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
    return None


def year_and_number(
    values: Ints, name: str, notices: list[Notice], packed: bool = False
) -> Times | None:
    """202305 as the fifth month, or as the fifth week if the name or a number past 12 says so."""
    rows, distinct = pd.factorize(values, sort=True)
    years, numbers = np.divmod(distinct, 100)
    part = part_named(name)
    weekly = part == "week" or int(numbers.max()) > 12
    if numbers.min() < 1 or numbers.max() > 53:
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
    rows, distinct = pd.factorize(values)
    dates = parse_dates(pd.Series(distinct).astype("str"), name).values
    if (dates != NO_TIME).all():
        return Times(dates[rows], dated=True)
    if (distinct % 100).min() >= 1 and (distinct % 100).max() <= 53 and np.ptp(distinct // 100):
        raise InvalidData(
            f"column {name!r} looks like dates without separators, but "
            f"{distinct[dates == NO_TIME][0]} is none; correct it, or write days as 2023-01-31"
        )
    return None


def _serials(days: Floats, name: str, notices: list[Notice]) -> Times | None:
    """A spreadsheet's day numbers, if the column's name or the lengths of months show them."""
    gaps = set(np.diff(np.unique(days[:1000])).tolist())
    monthly = len(gaps) > 1 and (gaps <= {28, 29, 30, 31} or gaps <= {89, 90, 91, 92})
    part = part_named(name)
    named = re.search("dat[eu]|timestamp|fecha", name.lower()) or part == "day"
    # A time of day is a fraction with more decimals than anyone gives a count of seconds.
    timed = (np.abs(days[:1000] - days[:1000].round(3)) > 1e-6).mean() > 0.5
    timed &= days.min() >= _EXCEL_DAY_OF_2000 and days.max() < _EXCEL_DAY_OF_2050
    if not (named or monthly or timed or (part == "week" and gaps == {7})):
        return None
    notices.append(Notice("serial_dates", f"column {name!r} was read as Excel's day numbers"))
    seconds = np.rint((days - _EXCEL_DAY_OF_1970) * (DAY // SECOND)).astype(np.int64)
    return Times(seconds * SECOND, dated=True)
