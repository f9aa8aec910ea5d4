"""Tables that are sent to a trained model, read as its training table was."""

from collections.abc import Collection, Sequence

from quorumcast.data.columns import Layout, guess_times
from quorumcast.data.grid import Placer
from quorumcast.data.labels import Label, read_labels
from quorumcast.data.rows import Rows, read_rows
from quorumcast.data.series import Series, as_record, key_of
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
    rows = later_rows(table, layout, layout.value_cols, purpose, notices)
    id_col = later_id_col(table, layout)
    if id_col is None and layout.id_col:
        if len(ids or keys) > 1:
            raise InvalidData(f"{purpose} needs the column {layout.id_col!r} to name its series")
        return [(next(iter(ids or keys)), rows)]
    groups = rows.by_label(id_col)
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
    return Series(like.id, (record,), grid.calendar, grid.start)


def later_rows(
    table: Table, layout: Layout, names: tuple[str, ...], purpose: str, notices: list[Notice]
) -> Rows:
    """Read a table that is sent to a trained model, under the trained names or `y` and `ds`."""
    targets = layout.roles.targets
    found = tuple(
        name if name in table.columns else _renamed(table, name, (name,) == targets, purpose)
        for name in names
    )
    n_targets = len(targets) if names[0] == targets[0] else 0
    return read_rows(table, found, n_targets, _later_time_cols(table, layout), notices)


def later_id_col(table: Table, layout: Layout) -> str | None:
    """The column of such a table that names its series."""
    if layout.id_col:
        return table.find(layout.id_col) or table.find("unique_id")
    if "unique_id" in table.columns and len(read_labels(table, "unique_id")[0]) > 1:
        raise InvalidData("`unique_id` names several series, but the model was trained on one")
    return None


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
    used = set(
        map(
            table.find,
            filter(
                None, (*layout.value_cols, "y", "unique_id", layout.id_col, layout.experiment_col)
            ),
        )
    )
    return guess_times(table, [name for name in table.columns if name not in used], True)
