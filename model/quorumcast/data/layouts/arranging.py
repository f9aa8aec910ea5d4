"""Telling a table's layout."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.data.columns import TIME_NAMES, kind_of
from quorumcast.data.layouts.historian import Tags, find_tags, tags_in_columns, with_quality
from quorumcast.data.layouts.hours import hour_columns, with_times_of_day
from quorumcast.data.layouts.periods import Periods, find_periods
from quorumcast.data.layouts.totals import without_totals
from quorumcast.data.options import ColumnOptions
from quorumcast.data.table import Table, listing
from quorumcast.data.text import as_text, cells_of
from quorumcast.data.time.frequency import parse_frequency
from quorumcast.data.time.shapes import is_date, part_named
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.notices import Notice

# Fewer names such as T1 to T4, of which the options name one, are sensors and not periods.
_MANY_PERIODS = 12
_YEAR, _QUARTER = "[0-9]{4}", "(?i)[0-9]{4}[- ]?q[1-4]"


def arrange(table: Table, options: ColumnOptions) -> Table:
    """The table with a row for each series and time, and no totals."""
    if table.arranged:
        return table
    return replace(_arranged(table, options), arranged=True)


def _arranged(table: Table, options: ColumnOptions) -> Table:
    targets, ids = _listed(options.target), _listed(options.id_col)
    wanted = (*targets, *options.inputs, *options.controls, *options.past_inputs)
    if not table.guess and all(name in table.columns for name in (*wanted, *(targets or "y"))):
        return table
    if not table.find("y") and (wide := _as_wide(table, options, wanted)):
        return wide
    tags = find_tags(table, wanted)
    if tags and not any(table.find(name) == tags.column for name in ids):
        return _by_tag(table, tags, wanted, options)
    table = with_quality(table, tagged=bool(tags))
    return without_totals(_one_frequency(table, options)) if table.guess else table


def _listed(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _as_wide(table: Table, options: ColumnOptions, wanted: tuple[str, ...]) -> Table | None:
    if not any(map(table.find, wanted)) and (hours := hour_columns(table)):
        table = with_times_of_day(table, hours)
    names = list(table.columns)
    if not (periods := find_periods(names)):
        return None
    across, timed = _times_beside(table, periods, options)
    if timed and not across and (options.time_col or not periods.dated):
        return None
    if periods.kind == "clock" and not across:
        return None
    if named := [found for name in wanted if (found := table.find(name))]:
        is_period = names.index(named[0]) in periods.columns
        labelled = periods.columns[0] > 0 and kind_of(table, names[0]) == "text"
        may_be_sensors = len(periods.columns) < _MANY_PERIODS or len(wanted) > 1 or not labelled
        if not is_period or (periods.kind == "step" and may_be_sensors):
            return None
        raise InvalidOption(
            f"column {named[0]!r} is one period of a table with its periods in columns, where each "
            "row is a series; leave out `target`"
        )
    if len(wanted) > 1:
        raise InvalidOption(
            "a table with its periods in columns holds one target and nothing else that changes; "
            "for inputs, give a row to each series and time"
        )
    from quorumcast.data.layouts.wide import periods_in_rows

    value = wanted[0] if wanted else "y"
    return periods_in_rows(table, periods, value, _listed(options.id_col), across)


def _times_beside(
    table: Table, periods: Periods, options: ColumnOptions
) -> tuple[str | None, bool]:
    """The column of years beside months or of days beside hours, and whether any holds times."""
    others = [name for column, name in enumerate(table.columns) if column not in periods.columns]
    dates = [name for name in others if kind_of(table, name) == "date"]
    years = [name for name in others if part_named(name) == "year"]
    across = {"month": years, "clock": dates}.get(periods.kind)
    named = options.time_col and table.find(options.time_col)
    timed = named or dates or any(name.casefold() in TIME_NAMES for name in others)
    return across[0] if across else None, bool(timed)


def _by_tag(table: Table, tags: Tags, wanted: tuple[str, ...], options: ColumnOptions) -> Table:
    if options.target and not table.find(wanted[0]):
        return tags_in_columns(table, tags, wanted, options)
    if len(tags.names) == 1:
        return with_quality(table, tagged=True)
    raise InvalidData(
        f"each row holds one of the tags {listing(tags.names)}: name the one to forecast as "
        "`target`, and any that act on it as `controls` or `inputs`"
    )


def _one_frequency(table: Table, options: ColumnOptions) -> Table:
    """An agency lists the years, then the quarters, then the months. Keep the last, or `freq`."""
    name, column = next(iter(table.columns.items()))
    (first,), (last,) = cells_of(column, 0, 1), cells_of(column, -1, None)
    if not is_date(last) or not any(
        re.fullmatch(form, first) and not re.fullmatch(form, last) for form in (_YEAR, _QUARTER)
    ):
        return table
    cells = as_text(column)
    months = np.select([cells.str.fullmatch(_YEAR), cells.str.fullmatch(_QUARTER)], [12, 3], 1)
    if (np.diff(months) > 0).any():
        return table
    asked = parse_frequency(options.freq).count if options.freq else None
    kept = months == (asked if asked in set(months.tolist()) else months[-1])
    message = (
        f"the rows have several frequencies, and those from {cells[kept].iloc[0]!r} to "
        f"{cells[kept].iloc[-1]!r} were read; `freq` chooses Y, Q or M"
    )
    table = replace(table, roles={"time_col": (name,)})
    return table.take(kept, Notice("frequency_chosen", message))
