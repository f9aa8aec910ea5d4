"""Tables that are sent to a trained model, read as its training table was."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from quorumcast.basics.notices import Notice
from quorumcast.data.block_placer import BlockPlacer
from quorumcast.data.columns import Layout, guess_times
from quorumcast.data.escapes import without_escapes
from quorumcast.data.excluding import rows_to_read_later
from quorumcast.data.grid import Placer, RegularRows
from quorumcast.data.groups import Groups
from quorumcast.data.isolation import each_series
from quorumcast.data.labels import Label, read_ids, read_labels
from quorumcast.data.layouts.arranging import arrange_later
from quorumcast.data.options import ColumnOptions
from quorumcast.data.rows import Rows, TableFacts, put_in_zone, read_rows
from quorumcast.data.series import Series, as_record, key_of, tagged
from quorumcast.data.statics import Static, filled_from, of_new_series, read_statics
from quorumcast.data.table import Data, Table, as_table, listing
from quorumcast.data.time.coverage import Extent
from quorumcast.errors import InvalidData


def read_history(
    data: Data,
    layout: Layout,
    options: ColumnOptions,
    stored: Mapping[str, Series],
    ids: Sequence[Label] | None,
    notices: list[Notice],
) -> list[Series]:
    """The series of a `history` table, or those of `ids`. One that is refused becomes a notice.

    A series that is not among `stored` is new. It must have the step of the first stored one.
    """
    table = without_escapes(as_table(data).read_like(layout.spelling), layout, stored)
    groups = _observations(table, layout, stored, "`history`", ids, notices)
    wanted, placer = None if ids is None else _positions(groups, ids, "`history`"), Placer(options)
    experiments = layout.experiment_col and groups.rows.table.find(layout.experiment_col)

    def like_of(unique_id: Label | None) -> Series:
        return stored.get(key_of(unique_id)) or stored[next(iter(stored))]

    def places() -> Iterator[tuple[Label | None, tuple[BlockPlacer, int, Series]]]:
        for block in groups.blocks():
            likes = list(map(like_of, block.ids))
            shared = BlockPlacer(placer, block, [like.calendar for like in likes])
            for index, unique_id in enumerate(block.ids):
                if wanted is None or key_of(unique_id) in wanted:
                    yield unique_id, (shared, index, likes[index])

    def build(unique_id: Label | None, place: tuple[BlockPlacer, int, Series]) -> Series:
        (shared, index, like), own = place, list[Notice]()
        block, static = shared.block, shared.block.statics[index]
        if like.key != key_of(unique_id):
            static = of_new_series(unique_id, static, block.rows.table, layout)
            like = replace(like, id=unique_id, static=static)
        if experiments:
            series = given_series(like, block.rows_of(index), placer, layout, own)
        else:
            series = _as_series(like, shared.place(index, own), static, layout)
        if own:
            notices.extend(tagged(own, like.id))
        return series

    found = each_series(places(), build, notices)
    return found if wanted is None else sorted(found, key=lambda series: wanted[series.key])


def rows_by_series(
    data: Data,
    layout: Layout,
    keys: Collection[str],
    purpose: str,
    notices: list[Notice],
) -> list[tuple[Label | None, Rows]]:
    """Split a table of observations among a model's series, `keys`, and any new ones."""
    return _observations(data, layout, keys, purpose, None, notices).each()


def _observations(
    data: Data,
    layout: Layout,
    keys: Collection[str],
    purpose: str,
    ids: Sequence[Label] | None,
    notices: list[Notice],
) -> Groups:
    groups = read_later(data, layout, layout.value_cols, purpose, notices)
    rows = groups.rows
    if layout.absent_is_zero and rows.times and len((times := rows.readable_times()).values):
        rows.facts.extent = Extent.of(times)
    if layout.static_cols:
        statics = read_statics(rows.table, layout, groups.codes, len(groups.ids))
        groups = replace(groups, statics=statics)
    if groups.ids[0] is not None or not layout.id_col:
        return groups
    if len(ids or keys) > 1:
        names = " and ".join(map(repr, layout.id_cols))
        raise InvalidData(f"{purpose} needs the column {names} to name its series")
    return replace(groups, ids=[next(iter(ids or keys))])


def _positions(groups: Groups, ids: Sequence[Label], purpose: str) -> dict[str, int]:
    """Where each key stands among `ids`, all of which must have rows."""
    named = set(map(key_of, groups.ids))
    if absent := [unique_id for unique_id in ids if key_of(unique_id) not in named]:
        raise InvalidData(f"{purpose} has no rows for the series {listing(absent)}")
    return {key: position for position, key in enumerate(dict.fromkeys(map(key_of, ids)))}


def given_series(
    like: Series, rows: Rows, placer: Placer, layout: Layout, notices: list[Notice]
) -> Series:
    """The rows of a `history` table as a series with the trained time step."""
    experiment_col = layout.experiment_col and rows.table.find(layout.experiment_col)
    if experiment_col and len(experiments := rows.by_label(experiment_col)) > 1:
        label, rows = experiments[-1]
        notices.append(Notice("last_experiment", f"the history goes on from experiment {label!r}"))
    return _as_series(like, placer.place(rows, notices, like=like.calendar), rows.static, layout)


def _as_series(like: Series, grid: RegularRows, static: Static, layout: Layout) -> Series:
    records = (as_record(grid.values, len(layout.roles.targets)),)
    static = filled_from(static, like.static)
    return Series(like.id, records, grid.calendar, grid.start, None, static, (), grid.absent)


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


def read_later(
    data: Data, layout: Layout, names: tuple[str, ...], purpose: str, notices: list[Notice]
) -> Groups:
    """Read the columns `names` of a later table, under the trained names or `y` and `ds`."""
    table = arrange_later(as_table(data).read_like(layout.spelling), layout, names)
    targets = layout.roles.targets
    found = {name: _renamed(table, name, (name,) == targets, purpose) for name in names}
    id_cols, time_cols = _later_id_cols(table, layout), _later_time_cols(table, layout)
    table = rows_to_read_later(table, layout, id_cols, time_cols, tuple(found.values()))
    notices.extend(table.notices)
    rows = read_rows(TableFacts(table, layout, found, time_cols), notices)
    ids, codes = read_ids(table, id_cols)
    put_in_zone(rows, layout.zone, codes)
    return Groups(ids, [()] * len(ids), rows, codes)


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
    if not found and table.roles.get("id_col"):
        return table.roles["id_col"]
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
