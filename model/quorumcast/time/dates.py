"""Text to dates. pandas does the parsing; this module decides what format it is given."""

import re
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from quorumcast.committee.task import Ints
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice
from quorumcast.time.calendar import Times
from quorumcast.time.frequency import DAY, HOUR, MINUTE
from quorumcast.time.inference import infer_calendar

NO_TIME = np.iinfo(np.int64).min

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?:\s?[AaPp][Mm])?"
_OFFSET = r"Z|UTC|GMT|(?:UTC|GMT)?[-+](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?"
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
    text, offsets = _split_offsets(text)
    if text.str.match(r"[0-9]{4}-[0-9]{2}(?:$|-[0-9]{2}(?:$|[T ][0-9:.]+$))").all():
        values = microseconds(pd.to_datetime(text, format="ISO8601", errors="coerce"))
    else:
        values = _parse_spelled(text, name, order, notices)
    if offsets is not None:
        values[offsets == NO_TIME] = NO_TIME
    return Times(values, True, offsets)


def microseconds(stamps: Any) -> Ints:
    """Naive pandas timestamps as integers, with NO_TIME for NaT."""
    values: Ints = np.array(stamps, dtype="M8[us]").view(np.int64)
    return values


def _split_offsets(text: "pd.Series[str]") -> tuple["pd.Series[str]", Ints | None]:
    """Take the offsets off. Where some cells have one, those without get NO_TIME."""
    zoned = text.str.contains(rf":[0-9.]+(?: ?[AP]M)? ?(?:{_OFFSET})$")
    if not zoned.any():
        return text, None
    codes, endings = text.str.slice(-9).where(zoned, "").factorize()
    offsets = np.array([_offset_of(ending) for ending in endings])[codes]
    return text.str.replace(rf" ?(?:{_OFFSET})$", "", regex=True), offsets


def _offset_of(ending: str) -> int:
    if not (match := re.search("([-+])([0-9]{2}):?([0-9]{2})?$", ending)):
        return 0 if ending else NO_TIME
    return (int(match[2]) * HOUR + int(match[3] or 0) * MINUTE) * (-1 if match[1] == "-" else 1)


def _parse_spelled(
    text: "pd.Series[str]", name: str, order: str | None, notices: list[Notice]
) -> Ints:
    """Parse the distinct days and the distinct times of day apart: there are few of each."""
    timed = text.str.contains(rf"[T\s]{_CLOCK}$")
    day_codes, days = text.str.replace(rf",?[T\s]+{_CLOCK}$", "", regex=True).factorize()
    midnights: Ints = _parse_days(pd.Series(days), name, order, notices)[day_codes]
    if not timed.any():
        return midnights
    clock_text = text.str.replace(rf"^.*?[T\s]({_CLOCK})$", r"\1", regex=True).where(timed, "0:00")
    clock_codes, distinct = clock_text.factorize()
    clocks = pd.Series(distinct)
    stamps = "1970-01-01 " + clocks.str.replace("^24:", "00:", regex=True).str.replace(",", ".")
    of_day = microseconds(pd.to_datetime(stamps, format="mixed", errors="coerce"))
    of_day = np.where(clocks.str.startswith("24:"), of_day + DAY, of_day)[clock_codes]
    return np.where((midnights == NO_TIME) | (of_day < 0), NO_TIME, midnights + of_day)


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
