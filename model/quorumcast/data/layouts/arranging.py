"""Telling a table's layout, and bringing it to a row for each series and time."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.notices import Notice
from quorumcast.data.columns import TIME_NAMES, Layout, kind_of, resolve_layout
from quorumcast.data.excluding import without_excluded, without_skipped_hour
from quorumcast.data.layouts.historian import Tags, find_tags, tags_in_columns, with_quality
from quorumcast.data.layouts.hours import hour_columns, with_times_of_day
from quorumcast.data.layouts.periods import (
    FEWEST_PERIODS,
    MANY_PERIODS,
    PeriodColumns,
    find_periods,
)
from quorumcast.data.layouts.totals import without_totals
from quorumcast.data.options import ColumnOptions
from quorumcast.data.table import Table, folded, listing
from quorumcast.data.text import as_text, cells_of, sample_of
from quorumcast.data.time.frequency import parse_frequency
from quorumcast.data.time.shapes import is_date, part_named
from quorumcast.errors import InvalidData, InvalidOption

_YEAR, _QUARTER = "[0-9]{4}", "(?i)[0-9]{4}[- ]?q[1-4]"


def arrange(table: Table, options: ColumnOptions) -> Table:
    """Bring a training table to a row for each series and time, without totals or exclusions."""
    if table.arranged:
        return table
    return replace(_rows_to_train_on(_arranged(table, options), options), arranged=True)


def _rows_to_train_on(table: Table, options: ColumnOptions) -> Table:
    has_totals = bool(getattr(options, "hierarchy", ()))
    if not (options.exclude or options.timezone or has_totals):
        return table
    layout = resolve_layout(table, options, [])
    if options.exclude:
        table = without_excluded(table, layout.id_cols, options.exclude)
    if has_totals and layout.id_cols and layout.time_cols and table.source.get("layout") != "wide":
        from quorumcast.data.layouts.total_series import without_total_series

        table = without_total_series(table, layout)
    return without_skipped_hour(table, layout.time_cols, layout.roles.targets, options.timezone)


def arrange_later(table: Table, layout: Layout, names: tuple[str, ...]) -> Table:
    """A table for a trained model, with a row for each series and time and the columns `names`.

    The model says what to expect, so a single period in columns is enough. And a historian's tag
    that has no row, because its value did not move, is a column of missing values.
    """
    if table.arranged or (table.lines is None and {names[0], "y"} & table.columns.keys()):
        return table
    table = _with_missed_header(table, layout)
    ids = layout.id_cols if all(map(table.find, layout.id_cols)) else None
    known = {"target": names, "id_col": ids, "freq": layout.tag_step, "timezone": layout.zone}
    options = ColumnOptions.model_construct(None, **known)
    return replace(_arranged(table, options, trained=True), arranged=True)


def _with_missed_header(table: Table, layout: Layout) -> Table:
    """Recover a header such as "Product,2025", which passes for data without the id's name."""
    if table.source.get("header_row") != 0 or len(table) < 2 or not layout.id_cols:
        return table
    names = [cells_of(cells, 0, 1)[0] for cells in table.columns.values()]
    if len(set(names)) < len(names) or folded(layout.id_cols[0]) not in map(folded, names):
        return table
    table = table.take(np.arange(1, len(table)))
    return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))


def _arranged(table: Table, options: ColumnOptions, trained: bool = False) -> Table:
    targets, ids = _listed(options.target), _listed(options.id_col)
    wanted = (*targets, *options.inputs, *options.controls, *options.past_inputs)
    if not table.guess and all(name in table.columns for name in (*wanted, *(targets or "y"))):
        return table
    if not table.find("y") and (wide := _as_wide(table, options, wanted, trained)):
        return wide
    tags = find_tags(table, wanted)
    if tags and not any(table.find(name) == tags.column for name in ids):
        return _by_tag(table, tags, wanted, options, trained)
    table = with_quality(table, tagged=bool(tags))
    return without_totals(_one_frequency(table, options)) if table.guess else table


def _listed(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _as_wide(
    table: Table, options: ColumnOptions, wanted: tuple[str, ...], trained: bool
) -> Table | None:
    """The table in plain rows, if its column names are clearly periods."""
    named = [found for name in wanted if (found := table.find(name))]
    if not named and (hours := hour_columns(table)):
        table = with_times_of_day(table, hours)
    names, expected = list(table.columns), trained and not named
    if not (periods := find_periods(names, 1 if expected else FEWEST_PERIODS)):
        return None
    across, timed = _times_beside(table, periods, options)
    few = len(periods.columns) < FEWEST_PERIODS
    if timed and not across and (options.time_col or few or not periods.dated):
        return None
    if periods.kind == "clock" and not across:
        return None
    labelled = _has_named_rows(table, names[: periods.columns[0]])
    is_log = periods.may_be_sensors or (periods.kind == "step" and _has_fractions(table, periods))
    if is_log and not (labelled or options.id_col or expected):
        return None
    if named:
        is_period = names.index(named[0]) in periods.columns
        is_signal = len(periods.columns) < MANY_PERIODS or len(wanted) > 1 or not labelled
        if not is_period or (periods.kind == "step" and is_signal):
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


def _has_named_rows(table: Table, leading: list[str]) -> bool:
    """Whether the text in the `leading` columns tells most rows apart, as names of series do."""
    texts = [as_text(table.columns[name]) for name in leading if kind_of(table, name) == "text"]
    return 2 * len(set(zip(*texts, strict=True))) > len(table)


def _has_fractions(table: Table, periods: PeriodColumns) -> bool:
    """Whether a column before the periods holds fractions, as a log's seconds do and no id."""
    first = sample_of(next(iter(table.columns.values())))
    return periods.columns[0] > 0 and any(re.fullmatch(r"[0-9]+[.,][0-9]+", cell) for cell in first)


def _times_beside(
    table: Table, periods: PeriodColumns, options: ColumnOptions
) -> tuple[str | None, bool]:
    """The column of years beside months or of days beside hours, and whether any holds times."""
    others = [name for column, name in enumerate(table.columns) if column not in periods.columns]
    dates = [name for name in others if kind_of(table, name) == "date"]
    years = [name for name in others if part_named(name) == "year"]
    across = {"month": years, "clock": dates}.get(periods.kind)
    named = options.time_col and table.find(options.time_col)
    timed = named or dates or any(name.casefold() in TIME_NAMES for name in others)
    return across[0] if across else None, bool(timed)


def _by_tag(
    table: Table, tags: Tags, wanted: tuple[str, ...], options: ColumnOptions, trained: bool
) -> Table:
    if options.target and not table.find(wanted[0]):
        unknown = [name for name in wanted if tags.find(name) is None]
        if unknown and not (trained and len(unknown) < len(wanted)):
            raise InvalidData(f"there is no tag {unknown[0]!r}; the tags are {listing(tags.names)}")
        return tags_in_columns(table, tags, wanted, options)
    if len(tags.names) == 1:
        return with_quality(table, tagged=True)
    raise InvalidData(
        f"each row holds one of the tags {listing(tags.names)}: name the one to forecast as "
        "`target`, and any that act on it as `controls` or `inputs`"
    )


def _one_frequency(table: Table, options: ColumnOptions) -> Table:
    """Of years, quarters and months listed in turn, keep the last kind, or that of `freq`."""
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
