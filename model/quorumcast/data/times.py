"""Cells to times: numbers, dates, or dates spread over several columns."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np

from quorumcast.basics.arrays import Bools, Floats
from quorumcast.basics.notices import Notice
from quorumcast.data.numbers import marks_that_fit, read_numbers
from quorumcast.data.table import Table
from quorumcast.data.text import as_text, cells_of
from quorumcast.data.time.calendar import NO_TIME, Times
from quorumcast.data.time.frequency import DAY, HOUR, MINUTE, SECOND
from quorumcast.data.time.shapes import CLOCK_RANGE_END, is_clock, part_named

if TYPE_CHECKING:
    import pandas as pd

CLOCK_PARTS = {"hour": HOUR, "minute": MINUTE, "second": SECOND}

_NAIVE_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?)?", re.ASCII)
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_MAX_NUMBER = 2**62  # Two times that are smaller than this have a difference that fits 64 bits.
_CELLS_SAMPLED = 50  # So many of the first cells show how a column's times are written.
_NUMBER_DOT_YEAR = r"([0-5][0-9])\.((?:19|20)[0-9]{2})"
_YEAR_AND_NUMBER = r"([0-9]{4})[-/]([0-9]{2})"
# A formula that adds 1/24 of a day drifts. Each pair is a round time, and how far it may be missed.
_DRIFTS = ((MINUTE, SECOND - 1), (SECOND, SECOND // 50))


def read_times(
    table: Table, names: tuple[str, ...], notices: list[Notice]
) -> tuple[Times, Bools | None]:
    """The times in the columns `names`, and which rows hold none, if any do."""
    column = table.columns[names[0]]
    if len(names) == 1 and isinstance(column, list) and (quick := _plain_list(column, names[0])):
        return _without_drift(quick), None
    times = (
        _one_column(table, names[0], notices) if len(names) == 1 else _parts(table, names, notices)
    )
    unreadable = times.values == NO_TIME if times.dated else ~(np.abs(times.values) < _MAX_NUMBER)
    if not unreadable.any():
        return _without_drift(times), None
    values = np.where(unreadable, 0, times.values)
    return (replace(times, values=values) if times.dated else _numbers(values)), unreadable


def _without_drift(times: Times) -> Times:
    values = times.values
    if not times.dated or len(values) < 3 or not (values[[0, len(values) // 2, -1]] % SECOND).any():
        return times
    for unit, most in _DRIFTS:
        rounded = (values + unit // 2) // unit * unit
        near = np.abs(rounded - values).max() <= most
        if near and np.count_nonzero(np.diff(rounded)) == np.count_nonzero(np.diff(values)):
            return replace(times, values=rounded)
    return times


def _plain_list(column: list[Any], name: str) -> Times | None:
    """What most requests send, read without pandas: integers, or ISO text of one shape."""
    types, first = set(map(type, column)), column[0]
    with suppress(ValueError, OverflowError):
        if types == {int} and not _may_be_packed(first) and abs(first) < _MAX_NUMBER // 2:
            return Times(np.array(column, dtype=np.int64))
        if types == {str} and _NAIVE_ISO.fullmatch(first) and part_named(name) != "week":
            shapes = "\n".join(column).translate(_DIGITS_TO_ZERO) + "\n"
            if shapes == shapes[: len(first) + 1] * len(column):
                return Times(np.array(column, dtype="M8[us]").view(np.int64), dated=True)
    return None


def _may_be_packed(number: int) -> bool:
    """Whether a number could be a date without separators, as 202301 or 2023013109."""
    digits = str(number)
    if len(digits) > 8:  # Unix times are far more common than these, and start with 1.
        return len(digits) in (10, 12, 14) and "19" <= digits < "22"
    return len(digits) in (6, 8) and "1600" <= digits[:4] <= "2200"


def _one_column(table: Table, name: str, notices: list[Notice]) -> Times:
    import pandas as pd

    column = table.columns[name]
    if not isinstance(column, list):
        if isinstance(column.dtype, pd.CategoricalDtype):
            rows, cells = column.factorize(use_na_sentinel=False)
            distinct = replace(table, columns={name: pd.Series(np.asarray(cells))})
            return _one_column(distinct, name, notices)[rows]
        if isinstance(column.dtype, pd.PeriodDtype):
            return _timestamps(pd.PeriodIndex(column).to_timestamp())
        if column.dtype.kind == "M":
            return _timestamps(pd.DatetimeIndex(column))
        if column.dtype.kind == "m":
            return _numbers(np.array(column.dt.total_seconds(), dtype=np.float64))
    return _written(table, name, notices)


def _written(table: Table, name: str, notices: list[Notice]) -> Times:
    from quorumcast.data.time.dates import parse_dates, parse_iso, parse_times_of_day
    from quorumcast.data.time.numbered import as_dates

    column = table.columns[name]
    sample = [cell for cell in cells_of(column, 0, _CELLS_SAMPLED) if cell]
    dotted = all(re.fullmatch(_NUMBER_DOT_YEAR, cell) for cell in sample)
    if not dotted and 2 * sum(map(bool, map(marks_that_fit, sample))) > len(sample):
        times = _numbers(read_numbers(table, name, notices))
        return as_dates(times, name, table.lines is not None, notices) or times
    if sample and all(map(is_clock, sample)):
        notices.append(Notice("times_of_day", f"column {name!r} has no dates: `ds` counts seconds"))
        return _numbers(parse_times_of_day(_clocks(as_text(column))))
    text = as_text(column) if isinstance(column, list) or column.dtype != "str" else column
    paired = dotted or all(re.fullmatch(_YEAR_AND_NUMBER, cell) for cell in sample)
    return (
        (_weeks(text, name, notices) if paired else None)
        or parse_iso(text)
        or parse_dates(text, name, table, notices)
    )


def _weeks(text: "pd.Series[str]", name: str, notices: list[Notice]) -> Times | None:
    """Read 2023-05 or 05.2023 as weeks, if the name or other cells say so. Else None."""
    import pandas as pd

    from quorumcast.data.time.numbered import year_and_number

    rows, cells = text.factorize(use_na_sentinel=False)
    digits = as_text(pd.Series(cells)).str.replace(f"^{_NUMBER_DOT_YEAR}$", r"\2-\1", regex=True)
    if not np.all(digits.str.fullmatch(_YEAR_AND_NUMBER, na=False)):
        return None
    packed = digits.str.replace("[-/]", "", regex=True).astype(np.int64).to_numpy()
    weekly = part_named(name) == "week" or np.count_nonzero(packed % 100 > 12) > 1
    return year_and_number(packed[rows], name, notices) if weekly else None


def _clocks(text: "pd.Series[str]") -> "pd.Series[str]":
    return text.str.replace(CLOCK_RANGE_END, r"\1", regex=True)


def _timestamps(stamps: "pd.DatetimeIndex") -> Times:
    from quorumcast.data.time.dates import microseconds

    if stamps.tz is None:
        return Times(microseconds(stamps), dated=True)
    local = microseconds(stamps.tz_localize(None))
    zone = stamps.tz.key if isinstance(stamps.tz, ZoneInfo) else None
    return Times(local, True, local - microseconds(stamps.tz_convert(None)), zone)


def _numbers(values: Floats) -> Times:
    whole = (np.abs(values) < _MAX_NUMBER).all() and (values == np.rint(values)).all()
    return Times(values.astype(np.int64) if whole else values)


def _parts(table: Table, names: tuple[str, ...], notices: list[Notice]) -> Times:
    """Join a year, month and day, or a date and a time of day, then add hours and minutes."""
    from quorumcast.data.time.dates import parse_dates

    text = as_text(table.columns[names[0]]).str.replace(r"\.0$| 00:00:00$", "", regex=True)
    parts, elapsed, most = list(map(part_named, names)), np.zeros(len(table)), DAY
    if parts[:2] in (["year", "day"], ["year", "doy"]):
        elapsed += (read_numbers(table, names[1], notices).clip(-1e6, 1e6) - 1) * DAY
        text, most, names = text + " 1", 366 * DAY, (names[0], *names[2:])
    for name in names[1:]:
        part, cells = part_named(name), as_text(table.columns[name]).str.removesuffix(".0")
        if is_clock(cells.iloc[0]):
            text += " " + _clocks(cells).replace("", "?")
        elif part in CLOCK_PARTS:
            elapsed += read_numbers(table, name, notices).clip(-1e9, 1e9) * CLOCK_PARTS[part]
        else:
            prefix = part[0] if part in ("quarter", "week") else ""
            text += f" {prefix}" + cells.str.replace("^[QqWw]", "", regex=True).replace("", "?")
    if parts[0] == "year":
        table = replace(table, spelling=replace(table.spelling, date_order="ymd"), settled={})
    times = parse_dates(text, names[0], table, notices)
    readable = (times.values != NO_TIME) & (elapsed >= 0) & (elapsed <= most)
    values = times.values + np.where(readable, elapsed, 0).astype(np.int64)
    return Times(np.where(readable, values, NO_TIME), True, times.offsets)
