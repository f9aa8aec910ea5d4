"""Text to dates. Arrow and pandas parse; this module decides what format they are given."""

import re
from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quorumcast.arrays import Floats, Ints
from quorumcast.data.time.calendar import Times
from quorumcast.data.time.frequency import DAY, HOUR, MINUTE, SECOND
from quorumcast.data.time.inference import infer_calendar
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice

NO_TIME = np.iinfo(np.int64).min

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?:\s?[AaPp][Mm])?"
_OFFSET = r"Z|UTC|GMT|(?:UTC|GMT)?[-+](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?"
_STAMP = rf"^(?P<day>.*?)(?:,?[T\s]+(?P<clock>{_CLOCK}) ?(?P<offset>{_OFFSET})?)?$"
_ORDERS = {"dmy": "%d %m {}", "mdy": "%m %d {}", "ymd": "{} %m %d"}
_FORMATS = (
    *("%Y %m %d", "%Y %m", "%m %Y", "%G w %V %u"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y", "%Y %b", "%d %b %y", "%b %d %y", "%b %y"),
)
# Each spelling of a date is brought to lower-case words and numbers with one space between.
_REWRITES = (
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})$", r"\1 \2 \3"),
    (r"^([0-9]{4})m?([0-9]{2})$", r"\1 \2"),
    (r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*", ""),
    (r"([0-9])(st|nd|rd|th)\b", r"\1"),
    (r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r" \1 "),
    (r"([qw])", r" \1 "),
    (r"[-/.,'年月日\s]+", " "),
    (r"^ | $", ""),
    (r"^q ([1-4]) ([0-9]{4})$", r"\2 q \1"),
    *((rf" q {quarter}$", f" {3 * quarter - 2}") for quarter in (1, 2, 3, 4)),
    (r"( w [0-9]+)$", r"\1 1"),
)


def parse_dates(
    text: "pd.Series[str]", name: str, order: str | None, notices: list[Notice]
) -> Times:
    """Read a column of dates and times; a cell that is neither becomes NO_TIME."""
    codes, distinct = text.factorize()
    parts = pc.extract_regex(pa.array(distinct), _STAMP)
    days, clocks, offsets = (pd.Series(parts.field(i), dtype="str").fillna("") for i in range(3))
    midnights = _by_distinct(days, lambda cells: _parse_days(cells, name, order, notices))
    of_day = _by_distinct(clocks, _parse_clocks)
    unreadable = (midnights == NO_TIME) | (of_day < 0)
    if zoned := (offsets != "").any():
        unreadable |= (offsets == "").to_numpy()
    values = np.where(unreadable, NO_TIME, midnights + of_day)[codes]
    return Times(values, True, _by_distinct(offsets, _parse_offsets)[codes] if zoned else None)


def parse_iso(text: "pd.Series[str]") -> Times | None:
    """The quick way, for a column that is ISO 8601 throughout. None for any other."""
    cells = pa.array(text)
    zoned = bool(re.search(rf":[0-9.]+(?:{_OFFSET})$", str(text.iloc[0])))
    try:
        stamps = cells.cast(pa.timestamp("us", "UTC" if zoned else None))
    except pa.ArrowInvalid:
        return None
    values = microseconds(stamps.to_numpy(zero_copy_only=False))
    if not zoned:
        return Times(values, dated=True)
    if stamps.null_count:
        return None
    endings = pc.binary_slice(cells.cast(pa.large_binary()), -6).cast(pa.large_string())
    offsets = _by_distinct(pd.Series(endings, dtype="str"), _parse_offsets)
    return Times(values + offsets, True, offsets)


def parse_times_of_day(text: "pd.Series[str]") -> Floats:
    """Seconds from the first midnight, for a log that may run past the next. NaN if unreadable."""
    of_day = _by_distinct(text.where(text.str.fullmatch(_CLOCK), "?"), _parse_clocks)
    if (of_day < 0).any():
        return np.where(of_day < 0, np.nan, 0.0)
    return np.unwrap(of_day / SECOND, period=DAY / SECOND)


def microseconds(stamps: Any) -> Ints:
    """Naive pandas timestamps as integers, with NO_TIME for NaT."""
    values: Ints = np.array(stamps, dtype="M8[us]").view(np.int64)
    return values


def _by_distinct(text: "pd.Series[str]", parse: Callable[["pd.Series[str]"], Ints]) -> Ints:
    """Parse each distinct cell once: a long column has few days, and few times of day."""
    codes, distinct = text.factorize()
    values: Ints = parse(pd.Series(distinct))[codes]
    return values


def _parse_offsets(endings: "pd.Series[str]") -> Ints:
    parts = endings.str.extract("([-+])([0-9]{2}):?([0-9]{2})?$").fillna("0")
    size = parts[1].astype(int) * HOUR + parts[2].astype(int) * MINUTE
    return np.where(parts[0] == "-", -size, size)


def _parse_clocks(clocks: "pd.Series[str]") -> Ints:
    """The time since midnight; negative where there is no such time."""
    plain = clocks.str.replace("^24:", "00:", regex=True).str.replace(",", ".")
    of_day = microseconds(pd.to_datetime("1970-01-01 " + plain, format="mixed", errors="coerce"))
    return np.where(clocks.str.startswith("24:"), of_day + DAY, of_day)


def _parse_days(
    days: "pd.Series[str]", name: str, order: str | None, notices: list[Notice]
) -> Ints:
    words = days.str.lower()
    for pattern, replacement in _REWRITES:
        words = words.str.replace(pattern, replacement, regex=True)
    # pandas reads "now" and "today" under any format.
    words = words.where(words.str.contains("[0-9]"), "")
    plain = _parse_as(words, _FORMATS, np.full(len(words), NO_TIME))
    # Only a date with dashes may start with a short year.
    orders = [order] if order else ["dmy", "mdy", *(["ymd"] if "-" in days.iloc[0] else [])]
    readings = {
        each: _parse_as(words, tuple(_ORDERS[each].format(y) for y in ("%Y", "%y")), plain)
        for each in orders
    }
    values = readings[_choose_order(readings, days, name, notices)]
    if (short := ~words.str.contains("[0-9]{4}").to_numpy() & (values != NO_TIME)).any():
        row = int(short.argmax())
        read = np.datetime64(int(values[row] // DAY), "D")
        message = f"column {name!r} has two-digit years: {days.iloc[row]!r} was read as {read}"
        notices.append(Notice("century_assumed", message))
    return values


def _parse_as(words: "pd.Series[str]", formats: tuple[str, ...], known: Ints) -> Ints:
    """Fill what `known` lacks with the first format that fits."""
    values = known.copy()
    for form in formats:
        unread = values == NO_TIME
        if not unread.any():
            break
        stamps = pd.to_datetime(words[unread], format=form, errors="coerce")
        if "%y" in form:
            ahead = stamps.dt.year > date.today().year + 10
            stamps = stamps.mask(ahead, stamps - pd.DateOffset(years=100))
        values[unread] = microseconds(stamps)
    return values


def _choose_order(
    readings: dict[str, Ints], days: "pd.Series[str]", name: str, notices: list[Notice]
) -> str:
    """The order that reads the most cells or, failing that, the only one with regular steps."""
    unread = {order: int((values == NO_TIME).sum()) for order, values in readings.items()}
    first, *rivals = [order for order in readings if unread[order] == min(unread.values())]
    rivals = [order for order in rivals if (readings[order] != readings[first]).any()]
    if not rivals:
        return first
    row = int((readings[first] != readings[rivals[0]]).argmax())
    regular = [order for order in (first, *rivals) if _is_regular(readings[order])]
    if len(regular) != 1:
        raise InvalidData(
            f"column {name!r} is ambiguous: {days.iloc[row]!r} may have the day or the month "
            f"first; set `date_order` to {' or '.join((first, *rivals))}, or write yyyy-mm-dd"
        )
    message = f"column {name!r} was read as {regular[0]}, the only order that gives regular steps"
    notices.append(Notice("date_order_assumed", message))
    return regular[0]


def _is_regular(values: Ints) -> bool:
    days = np.unique(values[values != NO_TIME])
    _, ticks, stray = infer_calendar(Times(days, dated=True), None)
    return stray is None and int(np.ptp(ticks)) < 1.5 * len(days)
