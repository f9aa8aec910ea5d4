"""Cells to times: numbers, dates, or dates spread over several columns."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np

from quorumcast.arrays import Bools, Floats
from quorumcast.data.numbers import marks_that_fit, read_numbers
from quorumcast.data.table import Table, as_text
from quorumcast.data.time.calendar import Times
from quorumcast.data.time.frequency import DAY, HOUR, MINUTE, SECOND
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice

if TYPE_CHECKING:
    import pandas as pd

CLOCK_PARTS = {"hour": HOUR, "minute": MINUTE, "second": SECOND}

_EXCEL_DAY_OF_1970 = 25_569
_NAIVE_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?)?", re.ASCII)
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_MONTH_DOT_YEAR = r"(?:0[1-9]|1[0-2])\.(?:19|20)[0-9]{2}"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    r"(?:[a-z]{3,9},? )?(?:"
    r"\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}日?|\d{4}[-/m]\d{1,2}|\d{1,2}[-/]\d{4}"
    r"|\d{4}[- ]?[qw]\d\d?|q\d[- /]?\d{4}"
    rf"|(?:\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*)?(?:{_MONTHS})[a-z]*[-/.,' ]*\d[-/,\d stndrh]*"
    rf"|\d{{4}}[-/ ](?:{_MONTHS})[a-z]*"
    r")(?:,?[t\s]+\d\d?:\d\d.*)?"
)
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[ap]m)?")


def is_date(cell: str) -> bool:
    """Whether a cell has the shape of a date."""
    return bool(_DATE.fullmatch(cell.strip().lower()[:60]))


def is_clock(cell: str) -> bool:
    """Whether a cell has the shape of a time of day."""
    return bool(_CLOCK.fullmatch(cell.strip().lower()))


def read_times(
    table: Table, names: tuple[str, ...], notices: list[Notice]
) -> tuple[Times, Bools | None]:
    """The times in the columns `names`, and which rows hold none, if any do."""
    column = table.columns[names[0]]
    if len(names) == 1 and isinstance(column, list) and (quick := _plain_list(column)):
        return quick, None
    from quorumcast.data.time.dates import NO_TIME

    times = (
        _one_column(table, names[0], notices) if len(names) == 1 else _parts(table, names, notices)
    )
    unreadable = times.values == NO_TIME if times.dated else ~(np.abs(times.values) < 2**62)
    if not unreadable.any():
        return times, None
    values = np.where(unreadable, 0, times.values)
    return (
        Times(values, True, times.offsets, times.zone) if times.dated else _numbers(values)
    ), unreadable


def _may_be_packed(number: float) -> bool:
    """Whether a number could be a date without separators, as 202301 or 20230131."""
    return 160_001 <= number <= 220_012 or 16_000_101 <= number <= 22_001_231


def _plain_list(column: list[Any]) -> Times | None:
    """What most requests send, read without pandas: integers, or ISO text of one shape."""
    types, first = set(map(type, column)), column[0]
    with suppress(ValueError, OverflowError):
        if types == {int} and not _may_be_packed(first) and abs(first) < 2**61:
            return Times(np.array(column, dtype=np.int64))
        if types == {str} and _NAIVE_ISO.fullmatch(first):
            shapes = "\n".join(column).translate(_DIGITS_TO_ZERO) + "\n"
            if shapes == shapes[: len(first) + 1] * len(column):
                return Times(np.array(column, dtype="M8[us]").view(np.int64), dated=True)
    return None


def _one_column(table: Table, name: str, notices: list[Notice]) -> Times:
    import pandas as pd

    from quorumcast.data.time.dates import parse_dates, parse_iso, parse_times_of_day

    column = table.columns[name]
    if not isinstance(column, list):
        if isinstance(column.dtype, pd.PeriodDtype):
            return _timestamps(pd.PeriodIndex(column).to_timestamp())
        if column.dtype.kind == "M":
            return _timestamps(pd.DatetimeIndex(column))
        if column.dtype.kind == "m":
            return _numbers(np.array(column.dt.total_seconds(), dtype=np.float64))
    sample = as_text(column[:50])
    numeric = 2 * sum(map(bool, map(marks_that_fit, sample))) > (sample != "").sum()
    if numeric and not sample.str.fullmatch(_MONTH_DOT_YEAR).all():
        times = _numbers(read_numbers(table, name, notices))
        serials = _serials(times, name, notices) if table.lines is not None else None
        return serials or _unpacked(times, name, notices) or times
    if all(map(is_clock, sample)):
        notices.append(Notice("times_of_day", f"column {name!r} has no dates: `ds` counts seconds"))
        return _numbers(parse_times_of_day(as_text(column)))
    text = as_text(column) if isinstance(column, list) or column.dtype != "str" else column
    return parse_iso(text) or parse_dates(as_text(text), name, table.spelling.date_order, notices)


def _timestamps(stamps: "pd.DatetimeIndex") -> Times:
    from quorumcast.data.time.dates import microseconds

    local = microseconds(stamps.tz_localize(None))
    if stamps.tz is None:
        return Times(local, dated=True)
    zone = stamps.tz.key if isinstance(stamps.tz, ZoneInfo) else None
    return Times(local, True, local - microseconds(stamps.tz_convert(None)), zone)


def _numbers(values: Floats) -> Times:
    whole = (np.abs(values) < 2**62).all() and (values == np.rint(values)).all()
    return Times(values.astype(np.int64) if whole else values)


def _unpacked(times: Times, name: str, notices: list[Notice]) -> Times | None:
    """Integers as dates, if every one is a date such as 202301 or 20230131."""
    import pandas as pd

    from quorumcast.data.time.dates import NO_TIME, parse_dates

    if times.values.dtype.kind != "i":
        return None
    low, high = int(times.values.min()), int(times.values.max())
    if not (_may_be_packed(low) and _may_be_packed(high) and high < 2 * low):
        return None
    dates = parse_dates(pd.Series(times.values).astype("str"), name, None, notices)
    if (dates.values != NO_TIME).all():
        return dates
    endings = times.values % 100
    if endings.min() >= 1 and endings.max() <= 53 and high // 100 > low // 100:
        raise InvalidData(
            f"column {name!r} looks like dates without separators, but not all are valid; "
            "write days as 2023-01-31, months as 2023-01 and weeks as 2023-W05"
        )
    return None


def _serials(times: Times, name: str, notices: list[Notice]) -> Times | None:
    """A spreadsheet's day numbers as dates, if the column says that it holds dates."""
    days = times.values
    plausible = (days >= _EXCEL_DAY_OF_1970) & (days < 80_000)
    if not re.search("dat[eu]|timestamp", name.lower()) or not plausible.all():
        return None
    notices.append(Notice("serial_dates", f"column {name!r} was read as Excel's day numbers"))
    seconds = np.rint((days - _EXCEL_DAY_OF_1970) * (DAY // SECOND)).astype(np.int64)
    return Times(seconds * SECOND, dated=True)


def _parts(table: Table, names: tuple[str, ...], notices: list[Notice]) -> Times:
    """Join a year, month and day, or a date and a time of day, then add hours and minutes."""
    from quorumcast.data.time.dates import NO_TIME, parse_dates

    text = as_text(table.columns[names[0]]).str.replace(r"\.0$| 00:00:00$", "", regex=True)
    elapsed = np.zeros(len(table))
    for name in names[1:]:
        part = name.strip().casefold()
        cells = as_text(table.columns[name]).str.removesuffix(".0")
        if part in CLOCK_PARTS and not is_clock(cells.iloc[0]):
            elapsed += read_numbers(table, name, notices).clip(-1e9, 1e9) * CLOCK_PARTS[part]
        else:
            prefix = part[0] if part in ("quarter", "week") else ""
            text += f" {prefix}" + cells.str.replace("^[QqWw]", "", regex=True).replace("", "?")
    order = "ymd" if names[0].strip().casefold() == "year" else table.spelling.date_order
    times = parse_dates(text, names[0], order, notices)
    readable = (times.values != NO_TIME) & (np.abs(elapsed) <= DAY)
    values = times.values + np.where(readable, elapsed, 0).astype(np.int64)
    return Times(np.where(readable, values, NO_TIME), True, times.offsets)
