"""From a table to the regular series that can be trained on. Every refusal happens here."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.arrays import Ints
from quorumcast.data.categories import with_categories
from quorumcast.data.columns import Layout, resolve_layout
from quorumcast.data.grid import Placer
from quorumcast.data.isolation import each_series
from quorumcast.data.labels import Label, look_alikes, read_ids, read_labels
from quorumcast.data.options import ColumnOptions
from quorumcast.data.rows import Rows, put_in_zone, read_rows
from quorumcast.data.series import Series, as_record, tagged
from quorumcast.data.statics import read_statics, with_static_kinds
from quorumcast.data.table import Data, as_table, check_size
from quorumcast.data.time.frequency import DAY
from quorumcast.errors import InvalidData
from quorumcast.notices import Notice


@dataclass(frozen=True)
class Dataset:
    """A table, understood."""

    layout: Layout
    series: tuple[Series, ...]
    notices: tuple[Notice, ...]


def prepare(
    data: Data, options: ColumnOptions, check: Callable[[Series, Layout], None] | None = None
) -> Dataset:
    """Validate a table and split it into series. `check` may refuse one, by raising.

    Raises the first series' error if none is usable.
    """
    table = as_table(data)
    notices = list(table.notices)
    layout = resolve_layout(table, options, notices)
    layout = with_static_kinds(table, with_categories(table, layout, notices))
    columns = {name: name for name in layout.value_cols}
    rows = read_rows(table, layout, columns, layout.time_cols, notices)
    experiments = read_labels(table, layout.experiment_col) if layout.experiment_col else None
    ids, codes = read_ids(table, layout.id_cols)
    layout = replace(layout, zone=_zone(rows, options))
    records = codes * len(experiments[0]) + experiments[1] if experiments else codes
    put_in_zone(rows, options.timezone and layout.zone, records)
    placer, n_rows = Placer(options), 0
    groups = rows.split(ids, codes)
    for (_, own), static in zip(groups, read_statics(table, layout, codes, len(ids)), strict=True):
        own.static = static
    twins = _Twins(rows, len(layout.roles.targets)) if len(groups) > 1 and not experiments else None

    def build(unique_id: Label | None, own_rows: Rows) -> Series:
        nonlocal n_rows
        if twins and (twin := twins.find(unique_id, own_rows)):
            return twin
        check_size(n_rows, len(layout.value_cols))
        own: list[Notice] = []
        series = _build_series(unique_id, own_rows, experiments, layout, placer, own)
        if check:
            check(series, layout)
        if twins and not own:
            twins.remember(series, own_rows)
        notices.extend(tagged(own, unique_id))
        n_rows += series.n_rows
        return series

    notices += look_alikes(label for label, _ in groups)
    series = each_series(groups, build, notices)
    check_size(n_rows, len(layout.value_cols))
    return Dataset(layout, tuple(series), tuple(notices))


def count_series(data: Data, options: ColumnOptions) -> int:
    """How many series a table names, usable or not."""
    table = as_table(data)
    return len(read_ids(table, resolve_layout(table, options, []).id_cols)[0])


def _zone(rows: Rows, options: ColumnOptions) -> str | None:
    """Days without a time of day are the same in every zone."""
    times = rows.times
    if not (times and times.dated and options.timezone):
        return times.zone if times else None
    return options.timezone if times.offsets is not None or (times.values % DAY).any() else None


class _Twins:
    """Most series of a large table have the same times as another, and ordinary values throughout.

    Such a series is accepted, on the same calendar, because its twin was.
    """

    def __init__(self, rows: Rows, n_targets: int) -> None:
        self.n_targets = n_targets
        self.odd = rows.odd()
        self.accepted: dict[object, Series] = {}

    def _key(self, rows: Rows) -> object:
        if b"\1" in rows.part_of(self.odd).tobytes():
            return None
        if rows.times is None:
            return len(rows.values)
        offsets = rows.times.offsets
        return rows.times.values.tobytes(), None if offsets is None else offsets.tobytes()

    def remember(self, series: Series, rows: Rows) -> None:
        in_order = rows.times is None or (np.diff(rows.times.local(0)) > 0).all()
        if in_order and (key := self._key(rows)):
            self.accepted[key] = series

    def find(self, unique_id: Label | None, rows: Rows) -> Series | None:
        if twin := self.accepted.get(self._key(rows)):
            records = (as_record(rows.values, self.n_targets),)
            return Series(unique_id, records, twin.calendar, twin.start, static=rows.static)
        return None


def _build_series(
    unique_id: Label | None,
    rows: Rows,
    experiments: tuple[list[Label], Ints] | None,
    layout: Layout,
    placer: Placer,
    notices: list[Notice],
) -> Series:
    """Make one series' rows regular, each experiment on its own."""
    parts = rows.split(*experiments) if experiments else [(None, rows)]
    grids = [placer.place(part, notices) for _, part in parts]
    steps = [grid.calendar.frequency for grid in grids if grid.calendar and len(grid.values) > 1]
    for step in steps[1:]:
        if step.unit != steps[0].unit or abs(step.count / steps[0].count - 1) > 0.01:
            raise InvalidData(f"the experiments differ in their time step: {steps[0]} and {step}")
    records = tuple(as_record(grid.values, len(layout.roles.targets)) for grid in grids)
    if late := sum(int(np.isnan(record.y).all(axis=1).argmin()) for record in records):
        message = f"the target is missing in the first {late} rows, so training starts after them"
        notices.append(Notice("missing_at_start", message))
    return Series(
        unique_id, records, grids[-1].calendar, grids[-1].start, parts[-1][0], rows.static
    )
