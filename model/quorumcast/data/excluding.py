"""The rows that a model leaves out: excluded series, and the hour that clocks skip."""

from dataclasses import replace
from difflib import get_close_matches

import numpy as np

from quorumcast.basics.notices import Notice
from quorumcast.data.columns import Layout
from quorumcast.data.labels import Label, plain_id, read_ids
from quorumcast.data.numbers import read_numbers
from quorumcast.data.table import Table, listing
from quorumcast.data.time.zones import skipped_by_clocks
from quorumcast.data.times import read_times
from quorumcast.errors import InvalidData, InvalidOption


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
    return without_skipped_hour(table, time_cols, targets, layout.zone)


def _without_series(
    table: Table, id_cols: tuple[str, ...], excluded: tuple[str, ...]
) -> tuple[Table, list[str]]:
    """The table without some series, and those of them that it held."""
    ids, codes = read_ids(table, id_cols)
    names, unwanted = list(map(plain_id, ids)), set(excluded)
    dropped = np.array([name in unwanted for name in names])
    if dropped.all():
        raise InvalidData(f"every series of the table is excluded: {listing(names, 5)}")
    rest = table.take(~dropped[codes]) if dropped.any() else table
    return rest, [name for name in names if name in unwanted]


def without_excluded(table: Table, id_cols: tuple[str, ...], exclude: tuple[Label, ...]) -> Table:
    """The table without the series of `exclude`. An id that it lacks is refused as a typo."""
    if not id_cols:
        raise InvalidOption("exclude: the table holds one series; name its ids with `id_col`")
    named = tuple(map(plain_id, exclude))
    rest, found = _without_series(table, id_cols, named)
    if unknown := sorted(set(named).difference(found, table.excluded)):
        ids = [plain_id(unique_id) for unique_id in read_ids(table, id_cols)[0]]
        alike = get_close_matches(unknown[0], ids, cutoff=0.5) or ids
        raise InvalidOption(
            f"exclude: there is no series {unknown[0]!r}; the table has {listing(alike, 5)}"
        )
    return replace(rest, excluded=tuple(dict.fromkeys([*table.excluded, *found])))


def without_skipped_hour(
    table: Table, time_cols: tuple[str, ...], targets: tuple[str, ...], zone: str | None
) -> Table:
    """The table without empty rows in the hour that spring skips, which some exports keep."""
    if not (zone and time_cols and targets):
        return table
    empty = np.asarray(np.isnan([read_numbers(table, name, []) for name in targets]).all(axis=0))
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
