"""A row for each day, with its hours numbered in the column names: H1 to H24, or HE01 to HE24."""

import re
from dataclasses import replace

from quorumcast.basics.notices import Notice
from quorumcast.data.columns import guess_times, kind_of
from quorumcast.data.table import Column, Table
from quorumcast.data.text import as_text
from quorumcast.data.time.shapes import part_named
from quorumcast.errors import InvalidData

_NUMBERED = re.compile(r"([^\W\d_]+)[ _.-]?([0-9]{1,2})").fullmatch
_DAYS = (list(range(24)), list(range(1, 25)))


def hour_columns(table: Table) -> dict[str, int]:
    """The number in each name of an hour, if they are enough for a day."""
    matches = filter(None, map(_NUMBERED, table.columns))
    hours = {
        match[0]: int(match[2])
        for match in matches
        if match[1].lower() in ("h", "he") or part_named(match[1]) == "hour"
    }
    return hours if 24 <= len(hours) <= 25 else {}


def with_times_of_day(table: Table, hours: dict[str, int]) -> Table:
    """The table with each hour named by its start, and its days in one column."""
    first, *_, last = hours
    if sorted(hours.values()) not in _DAYS:
        raise InvalidData(
            f"the columns {first!r} to {last!r} are not the 24 hours of a day; if one is for a "
            "clock change, give a row to each hour, and set `timezone`"
        )
    others = [name for name in table.columns if name not in hours]
    days = guess_times(replace(table, guess=True), others, True)
    parts = [as_text(table.columns[name]) for name in days]
    if list(map(part_named, days)) == ["year", "month", "day"]:
        year, month, day = (part.str.removesuffix(".0") for part in parts)
        columns: dict[str, Column] = {"date": year + "-" + month + "-" + day}
        columns |= {name: table.columns[name] for name in table.columns if name not in days}
        table = replace(table, columns=columns)
    if not any(kind_of(table, name) == "date" for name in table.columns):
        raise InvalidData(
            f"the columns {first!r} to {last!r} are hours of the day, but no column holds each "
            "row's date; add one, or name a column as `target`"
        )
    start = min(hours.values())
    names = {name: f"{hour - start:02}:00" for name, hour in hours.items()}
    message = f"the column {first!r} was read as the hour that starts at {names[first]}"
    return replace(
        table,
        columns={names.get(name, name): cells for name, cells in table.columns.items()},
        notices=(*table.notices, Notice("hours_assumed", message)),
    )
