"""The rows that a model leaves out: excluded series, totals, and the hour that clocks skip."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from quorumcast.data.columns import Layout, resolve_layout
from quorumcast.data.labels import ID_SEPARATOR, read_ids
from quorumcast.data.numbers import read_numbers
from quorumcast.data.options import ColumnOptions
from quorumcast.data.table import Table, listing
from quorumcast.data.time.zones import skipped_by_clocks
from quorumcast.data.times import read_times
from quorumcast.errors import InvalidData, InvalidOption
from quorumcast.notices import Notice

# A series is compared with the sum of the others at this many of the newest times.
_TIMES_COMPARED = 60


def rows_to_train_on(table: Table, options: ColumnOptions) -> Table:
    """A training table without the rows to leave out. Its `excluded` names their series."""
    has_totals = bool(getattr(options, "hierarchy", ()))
    if not (options.exclude or options.timezone or has_totals):
        return table
    layout = resolve_layout(table, options, [])
    if options.exclude:
        table = _without_named(table, layout.id_cols, tuple(map(_plain, options.exclude)))
    if has_totals and layout.id_cols and layout.time_cols and not table.roles.get("id_col"):
        table = _without_total_series(table, layout)
    return _without_skipped_hour(table, layout.time_cols, layout.roles.targets, options.timezone)


def rows_to_read_later(
    table: Table,
    layout: Layout,
    id_cols: tuple[str, ...],
    time_cols: tuple[str, ...],
    value_cols: tuple[str, ...],
) -> Table:
    """A table for a trained model without the rows that training would have left out.

    The columns are given by the table's own names, and the target is first among `value_cols`.
    """
    if layout.excluded and id_cols:
        rest, found = _without_series(table, id_cols, layout.excluded)
        message = f"left out, as in training: {listing(found, 5)}"
        notices = (*table.notices, Notice("series_excluded", message))
        table = replace(rest, notices=notices) if found else table
    targets = value_cols[: len(layout.roles.targets)]
    return _without_skipped_hour(table, time_cols, targets, layout.zone)


def _plain(unique_id: object) -> str:
    """An id as people name it: one that is joined from "All" and a blank is "All"."""
    return str(unique_id).strip().strip(ID_SEPARATOR)


def _without_series(
    table: Table, id_cols: tuple[str, ...], excluded: tuple[str, ...]
) -> tuple[Table, list[str]]:
    """The table without some series, and those of them that it held."""
    ids, codes = read_ids(table, id_cols)
    names, unwanted = list(map(_plain, ids)), set(excluded)
    dropped = np.array([name in unwanted for name in names])
    if dropped.all():
        raise InvalidData(f"every series of the table is excluded: {listing(names, 5)}")
    rest = table.take(~dropped[codes]) if dropped.any() else table
    return rest, [name for name in names if name in unwanted]


def _without_named(table: Table, id_cols: tuple[str, ...], named: tuple[str, ...]) -> Table:
    """Apply `exclude`. A mistyped id is refused, since a total would count its series twice."""
    if not id_cols:
        raise InvalidOption("exclude: the table holds one series; name its ids with `id_col`")
    rest, found = _without_series(table, id_cols, named)
    if unknown := sorted(set(named).difference(found, table.excluded)):
        ids = [_plain(unique_id) for unique_id in read_ids(table, id_cols)[0]]
        alike = get_close_matches(unknown[0], ids, cutoff=0.5) or ids
        raise InvalidOption(
            f"exclude: there is no series {unknown[0]!r}; the table has {listing(alike, 5)}"
        )
    return replace(rest, excluded=tuple(dict.fromkeys([*table.excluded, *found])))


def _without_total_series(table: Table, layout: Layout) -> Table:
    """Without the series that are named as totals and sum others: a total would count twice."""
    import pandas as pd

    from quorumcast.data.layouts.summaries import named_totals
    from quorumcast.data.layouts.totals import TOTAL_WORD

    ids, codes = read_ids(table, layout.id_cols)
    names = pd.Series(list(map(str, ids)), dtype="str")
    if not names.str.contains(TOTAL_WORD).any():
        return table
    times = read_times(table, layout.time_cols, [])[0].values
    newest = np.unique(times)[-_TIMES_COMPARED:]
    rows = np.flatnonzero(times >= newest[0])
    values = np.full((len(ids), len(newest)), np.nan)
    target = read_numbers(table, layout.roles.targets[0], [])
    values[codes[rows], newest.searchsorted(times[rows])] = target[rows]
    parts = names.str.split(ID_SEPARATOR, expand=True).fillna("")
    totals = named_totals(values, [parts[column] for column in parts])
    if not totals.any():
        return table
    skipped = tuple(map(_plain, names[totals]))
    message = f"skipped as a total of other series: {listing(skipped, 5)}"
    rest = table.take(~totals[codes], Notice("totals_skipped", message))
    return replace(rest, excluded=(*table.excluded, *skipped))


def _without_skipped_hour(
    table: Table, time_cols: tuple[str, ...], targets: tuple[str, ...], zone: str | None
) -> Table:
    """An export with 24 rows to every day has an empty one in the hour that spring skips."""
    if not (zone and time_cols and targets):
        return table
    empty = np.isnan([read_numbers(table, name, []) for name in targets]).all(axis=0)
    if not empty.any() or empty.all():
        return table
    times, _ = read_times(table, time_cols, [])
    if not times.dated or times.offsets is not None:
        return table
    empty[empty] = skipped_by_clocks(zone, times.values[empty])
    if not empty.any():
        return table
    message = f"empty rows in an hour that the clocks skip were dropped: {table.places(empty)}"
    return table.take(~empty, Notice("rows_skipped", message))
