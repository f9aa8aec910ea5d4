"""Tables that are sent to a trained model, read as its training table was."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from quorumcast.data.columns import Layout, guess_times
from quorumcast.data.grid import Placer
from quorumcast.data.labels import Label, read_ids, read_labels
from quorumcast.data.rows import Rows, put_in_zone, read_rows
from quorumcast.data.series import Series, as_record, key_of
from quorumcast.data.statics import of_new_series, over, read_statics
from quorumcast.data.table import Data, Table, as_table, listing
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice


def rows_by_series(
    data: Data,
    layout: Layout,
    keys: Collection[str],
    purpose: str,
    ids: Sequence[Label] | None,
    notices: list[Notice],
) -> list[tuple[Label | None, Rows]]:
    """Split a table of observations among a model's series, `keys`, or among those in `ids`."""
    table = as_table(data)
    notices.extend(table.notices)
    groups = later_groups(table, layout, layout.value_cols, purpose, notices)
    if groups[0][0] is None and layout.id_col:
        if len(ids or keys) > 1:
            names = " and ".join(map(repr, layout.id_cols))
            raise InvalidData(f"{purpose} needs the column {names} to name its series")
        return [(next(iter(ids or keys)), groups[0][1])]
    if ids is None:
        return groups
    by_key = {key_of(group[0]): group for group in groups}
    if absent := [unique_id for unique_id in ids if key_of(unique_id) not in by_key]:
        raise InvalidData(f"{purpose} has no rows for the series {listing(absent)}")
    return [by_key[key] for key in dict.fromkeys(map(key_of, ids))]


def given_series(
    like: Series, rows: Rows, placer: Placer, layout: Layout, notices: list[Notice]
) -> Series:
    """The rows of a `history` table as a series with the trained time step."""
    experiment_col = layout.experiment_col and rows.table.find(layout.experiment_col)
    if experiment_col and len(experiments := rows.by_label(experiment_col)) > 1:
        label, rows = experiments[-1]
        notices.append(Notice("last_experiment", f"the history goes on from experiment {label!r}"))
    grid = placer.place(rows, notices, like=like.calendar)
    record = as_record(grid.values, len(layout.roles.targets))
    static = over(rows.static, like.static)
    return Series(like.id, (record,), grid.calendar, grid.start, static=static)


def new_series(
    unique_id: Label | None,
    like: Series,
    rows: Rows,
    placer: Placer,
    layout: Layout,
    notices: list[Notice],
) -> Series:
    """A series that the model does not hold, with the time step of `like`, which it does."""
    static = of_new_series(unique_id, rows.static, rows.table, layout)
    return given_series(replace(like, id=unique_id, static=static), rows, placer, layout, notices)


def later_groups(
    table: Table, layout: Layout, names: tuple[str, ...], purpose: str, notices: list[Notice]
) -> list[tuple[Label | None, Rows]]:
    """The rows of each series that a table names, under the trained names or `y` and `ds`."""
    targets = layout.roles.targets
    found = {name: _renamed(table, name, (name,) == targets, purpose) for name in names}
    rows = read_rows(table, layout, found, _later_time_cols(table, layout), notices)
    ids, codes = read_ids(table, _later_id_cols(table, layout))
    put_in_zone(rows, layout.zone, codes)
    groups = rows.split(ids, codes)
    if targets[0] in names and layout.static_cols:
        statics = read_statics(table, layout, codes, len(ids))
        for (_, own), static in zip(groups, statics, strict=True):
            own.static = static
    return groups


def _later_id_cols(table: Table, layout: Layout) -> tuple[str, ...]:
    if not layout.id_col:
        if "unique_id" in table.columns and len(read_labels(table, "unique_id")[0]) > 1:
            raise InvalidData("`unique_id` names several series, but the model was trained on one")
        return ()
    found = tuple(filter(None, map(table.find, layout.id_cols)))
    if len(found) == len(layout.id_cols):
        return found
    if whole := table.find("unique_id"):
        return (whole,)
    if found:
        raise InvalidData(f"a series is named by all of {listing(layout.id_cols)}, or `unique_id`")
    return ()


def _renamed(table: Table, name: str, is_target: bool, purpose: str) -> str:
    return table.find(name) or (is_target and table.find("y")) or table.require(name, purpose)


def _later_time_cols(table: Table, layout: Layout) -> tuple[str, ...]:
    found = tuple(filter(None, map(table.find, layout.time_cols)))
    if found and len(found) == len(layout.time_cols):
        return found
    if "ds" not in layout.value_cols and (ds := table.find("ds")):
        return (ds,)
    if not (table.guess and layout.time_cols):
        return ()
    names = (*layout.value_cols, *layout.id_cols, *layout.static_cols, "y", "unique_id")
    used = set(map(table.find, filter(None, (*names, layout.experiment_col))))
    return guess_times(table, [name for name in table.columns if name not in used], True)
