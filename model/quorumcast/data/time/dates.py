"""Text to dates. Arrow and pandas parse; this module decides what format they are given."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.table import Table
from quorumcast.data.time.calendar import NO_TIME, Times
from quorumcast.data.time.frequency import DAY, HOUR, MINUTE, SECOND
from quorumcast.data.time.inference import infer_calendar
from quorumcast.data.time.month_names import MONTHS, WORD, in_english
from quorumcast.data.time.shapes import CLOCK, DIRECTION_MARKS, ODD_SPACES, PACKED_STAMP, RANGE_END
from quorumcast.errors import InvalidData

_OFFSET = r"Z|UTC|GMT|(?:UTC|GMT)?[-+](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?"
_STAMP = rf"^(?P<day>.*?)(?:,?[T\s]+(?P<clock>{CLOCK}) ?(?P<offset>{_OFFSET})?)?$"
_FIRST_CELLS = 20  # These show whether the column holds ranges or packed times.
_MOST_YEARS_AHEAD = 10  # A two-digit year that would be later is in the century before.
_MOST_STEPS_PER_DATE = 1.5  # An order of day and month that leaves more gaps is not regular.
_ORDERS = {"dmy": "%d %m {}", "mdy": "%m %d {}", "ymd": "{} %m %d"}
_FORMATS = (
    *("%Y %m %d", "%Y %m", "%m %Y", "%G w %V %u"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%b %Y", "%Y %b", "%d %b %y", "%b %d %y", "%b %y"),
)
# Each spelling of a date is brought to lower-case words and numbers with one space between.
_REWRITES = (
    (r"^([0-9]{4})([0-9]{2})([0-9]{2})$", r"\1 \2 \3"),
    (r"^([0-9]{4})m?([0-9]{2})$", r"\1 \2"),
    (r"([qw])", r" \1 "),
    (r"[-/.,'年月日\s]+", " "),
    (r"^ | $", ""),
    (r"^([qw] [0-9]+) ([0-9]{4})$", r"\2 \1"),
    *((rf" q {quarter}$", f" {3 * quarter - 2}") for quarter in (1, 2, 3, 4)),
    *((rf"^q {q} ([0-9]{{2}})$", rf"{MONTHS[3 * q - 3]} \1") for q in (1, 2, 3, 4)),
    (r"( w [0-9]+)$", r"\1 1"),
)


@dataclass(frozen=True)
class _DateColumn:
    """The column whose dates are being read.

    clocked: whether it holds several times of day.
    """

    name: str
    table: Table
    notices: list[Notice]
    clocked: bool

    def notice(self, code: str, message: str) -> None:
        self.notices.append(Notice(code, f"column {self.name!r} {message}"))


def parse_dates(
    text: "pd.Series[str]",
    name: str,
    table: Table | None = None,
    notices: list[Notice] | None = None,
) -> Times:
    """Read a column of `table` as dates and times; a cell that is neither becomes NO_TIME."""
    codes, distinct = text.factorize(use_na_sentinel=False)
    cells = _plainly_spaced(pd.Series(distinct).fillna("")).str.strip()
    if cells[:_FIRST_CELLS].str.match(PACKED_STAMP).any():
        cells = cells.str.replace(f"{PACKED_STAMP}([0-9]{{2}})", r"\1-\2-\3 \4:\5:\6", regex=True)
        cells = cells.str.replace(PACKED_STAMP, r"\1-\2-\3 \4:\5", regex=True)
    if cells[:_FIRST_CELLS].str.fullmatch(RANGE_END).any():
        cells = cells.str.replace(RANGE_END, r"\1", regex=True)
    parts = pc.extract_regex(pa.array(cells), _STAMP)
    parts = parts.combine_chunks() if isinstance(parts, pa.ChunkedArray) else parts
    days, clocks, offsets = (pd.Series(parts.field(i), dtype="str").fillna("") for i in range(3))
    of_day = _by_distinct(clocks, _parse_clocks)
    clocked = bool(np.ptp(of_day) > HOUR)
    column = _DateColumn(name, table or Table({}), [] if notices is None else notices, clocked)
    midnights = _by_distinct(days, lambda cells: _parse_days(cells, column))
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
    text = _plainly_spaced(text)
    of_day = _by_distinct(text.where(text.str.fullmatch(CLOCK), "?"), _parse_clocks)
    if (of_day < 0).any():
        return np.where(of_day < 0, np.nan, 0.0)
    return np.unwrap(of_day / SECOND, period=DAY / SECOND)


def microseconds(stamps: Any) -> Ints:
    """Naive pandas timestamps as integers, with NO_TIME for NaT."""
    values: Ints = np.asarray(stamps, dtype="M8[us]").view(np.int64)
    return values


def _plainly_spaced(text: "pd.Series[str]") -> "pd.Series[str]":
    return text.str.replace(ODD_SPACES, " ", regex=True).str.replace(
        DIRECTION_MARKS, "", regex=True
    )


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
    plain = plain.str.replace(r"(?i)([ap])\.? ?m\.?$", r"\1m", regex=True)
    of_day = microseconds(pd.to_datetime("1970-01-01 " + plain, format="mixed", errors="coerce"))
    return np.where(clocks.str.startswith("24:"), of_day + DAY, of_day)


def _parse_days(days: "pd.Series[str]", column: _DateColumn) -> Ints:
    words, order = days.str.lower(), column.table.spelling.date_order
    if found := set(WORD.findall("\n".join(words.tolist()))):
        names = in_english(found)
        words = words.str.replace(WORD, lambda word: f" {names.get(word[0], '?')} ", regex=True)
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
    order = _choose_order(readings, column, days)
    values = readings[order]
    if any((other != values).any() for other in readings.values()):
        column.table.settled["usual_order"] = order
    if (short := ~words.str.contains("[0-9]{4}").to_numpy() & (values != NO_TIME)).any():
        row = int(short.argmax())
        read = np.datetime64(int(values[row] // DAY), "D")
        column.notice(
            "century_assumed", f"has two-digit years: {days.iloc[row]!r} was read as {read}"
        )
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
            ahead = stamps.dt.year > date.today().year + _MOST_YEARS_AHEAD
            stamps = stamps.mask(ahead, stamps - pd.DateOffset(years=100))
        values[unread] = microseconds(stamps)
    return values


def _choose_order(readings: dict[str, Ints], column: _DateColumn, cells: "pd.Series[str]") -> str:
    """The order that reads the most cells, else that of training, else the only regular one."""
    unread = {order: int((values == NO_TIME).sum()) for order, values in readings.items()}
    first, *rivals = [order for order in readings if unread[order] == min(unread.values())]
    rivals = [order for order in rivals if (readings[order] != readings[first]).any()]
    if not rivals:
        return first
    if (usual := column.table.spelling.usual_order) and usual in (first, *rivals):
        return usual
    regular = [order for order in (first, *rivals) if _is_regular(readings[order], column.clocked)]
    if len(regular) != 1:
        cell = cells.iloc[int((readings[first] != readings[rivals[0]]).argmax())]
        raise InvalidData(
            f"column {column.name!r} is ambiguous: {cell!r} may have the day or the month "
            f"first; set `date_order` to {' or '.join((first, *rivals))}, or write yyyy-mm-dd"
        )
    reason = "the only order that gives regular steps"
    column.notice("date_order_assumed", f"was read as {regular[0]}, {reason}")
    return regular[0]


def _is_regular(values: Ints, clocked: bool) -> bool:
    """Days that hold several times each follow one another, and are not a month apart."""
    days = np.unique(values[values != NO_TIME])
    calendar, ticks, stray = infer_calendar(Times(days, dated=True), None)
    if clocked and calendar.frequency.unit == "month":
        return False
    return stray is None and int(np.ptp(ticks)) < _MOST_STEPS_PER_DATE * len(days)
