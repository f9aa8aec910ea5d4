"""From a table to the regular series that can be trained on. Every refusal happens here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.absent import calendar_of_zeros
from quorumcast.data.block_placer import BlockPlacer
from quorumcast.data.categories import with_input_kinds
from quorumcast.data.columns import Layout, resolve_layout
from quorumcast.data.grid import Placer, RegularRows
from quorumcast.data.groups import Groups
from quorumcast.data.isolation import each_series
from quorumcast.data.labels import Label, read_ids, read_labels, similar_id_notices
from quorumcast.data.layouts.arranging import arrange
from quorumcast.data.options import ColumnOptions
from quorumcast.data.partial_steps import usual_pause
from quorumcast.data.rows import Rows, TableFacts, put_in_zone, read_rows
from quorumcast.data.series import Series, as_record, tagged
from quorumcast.data.statics import read_statics, with_static_kinds
from quorumcast.data.table import Data, Table, as_table
from quorumcast.data.time.calendar import Calendar
from quorumcast.data.time.coverage import Extent
from quorumcast.data.time.frequency import DAY
from quorumcast.errors import InvalidData

_STEP_TOLERANCE = 0.01  # The time steps of experiments may differ by this share, from rounding.

Check = Callable[[Series, Layout], None]
Experiments = tuple[list[Label], Ints]


@dataclass(frozen=True)
class Dataset:
    """A training table after reading: its layout, its regular series and the notices."""

    layout: Layout
    series: tuple[Series, ...]
    notices: tuple[Notice, ...]


def prepare(data: Data, options: ColumnOptions, check: Check | None = None) -> Dataset:
    """Validate a table and split it into series. Raises the first one's error if none is usable.

    `check` may refuse a series, by raising. Of those that have one record, one length and one
    calendar, and lack no value, it sees only the first that it accepts.
    """
    table = arrange(as_table(data), options)
    notices = list(table.notices)
    groups, experiments = _read(table, options, notices)
    facts, placer = groups.rows.facts, Placer(options)
    calendar = None if experiments else calendar_of_zeros(groups, placer, notices)
    if calendar:
        facts.extent = Extent.of(groups.rows.readable_times())
    facts.layout = replace(facts.layout, absent_is_zero=bool(calendar), spelling=table.as_read())
    builder = _SeriesBuilder(facts.layout, placer, experiments, check or (lambda *_: None), notices)
    series = each_series(_in_blocks(groups, placer, calendar), builder.build, notices)
    return Dataset(facts.layout, tuple(series), tuple(notices))


def count_series(data: Data, options: ColumnOptions) -> int:
    """How many series a table names, usable or not."""
    table = arrange(as_table(data), options)
    return len(read_ids(table, resolve_layout(table, options, []).id_cols)[0])


def _read(
    table: Table, options: ColumnOptions, notices: list[Notice]
) -> tuple[Groups, Experiments | None]:
    layout = resolve_layout(table, options, notices)
    layout = with_static_kinds(table, with_input_kinds(table, layout, notices))
    facts = TableFacts(table, layout, {name: name for name in layout.value_cols}, layout.time_cols)
    rows = read_rows(facts, notices)
    for position, name in enumerate(layout.roles.targets):
        if np.isnan(np.fmax.reduce(rows.values[:, position])):
            raise InvalidData(f"column {name!r} has no values to forecast from")
    experiments = read_labels(table, layout.experiment_col) if layout.experiment_col else None
    ids, codes = read_ids(table, layout.id_cols)
    notices += similar_id_notices(ids)
    facts.layout = replace(layout, zone=_zone(rows, options))
    records = codes * len(experiments[0]) + experiments[1] if experiments else codes
    put_in_zone(rows, facts.layout.zone, records)
    facts.layout = replace(facts.layout, row_pause=usual_pause(rows, records, options))
    return Groups(ids, read_statics(table, layout, codes, len(ids)), rows, codes), experiments


def _zone(rows: Rows, options: ColumnOptions) -> str | None:
    """The table's time zone. Plain days are the same in every zone, and get none."""
    times = rows.times
    if not (times and times.dated and options.timezone):
        return times.zone if times else None
    return options.timezone if times.offsets is not None or (times.values % DAY).any() else None


def _in_blocks(
    groups: Groups, placer: Placer, calendar: Calendar | None
) -> Iterator[tuple[Label | None, tuple[BlockPlacer, int]]]:
    for block in groups.blocks():
        shared = BlockPlacer(placer, block, [calendar] * len(block.ids))
        yield from ((unique_id, (shared, index)) for index, unique_id in enumerate(block.ids))


@dataclass
class _SeriesBuilder:
    """A maker of series from placed rows, which runs `check` once for each kind of series."""

    layout: Layout
    placer: Placer
    experiments: Experiments | None
    check: Check
    notices: list[Notice]
    accepted: set[object] = field(default_factory=set)

    def build(self, unique_id: Label | None, place: tuple[BlockPlacer, int]) -> Series:
        """Make one series' rows regular, each experiment on its own."""
        (shared, index), own = place, list[Notice]()
        block, n_targets = shared.block, len(self.layout.roles.targets)
        if self.experiments:
            parts = block.rows_of(index).split(*self.experiments)
            grids, experiment = [self.placer.place(rows, own) for _, rows in parts], parts[-1][0]
            _check_steps(grids)
            grid, records = grids[-1], tuple(as_record(each.values, n_targets) for each in grids)
        else:
            grid, experiment = shared.place(index, own), None
            records = (as_record(grid.values, n_targets),)
        series = Series(
            unique_id, records, grid.calendar, grid.start, experiment, block.statics[index]
        )
        if own or self.experiments or not block.complete[index]:
            self.check(series, self.layout)
            self.notices.extend(tagged([*own, *_late_start(series)], unique_id))
        elif (kind := (len(grid.values), id(grid.calendar))) not in self.accepted:
            self.check(series, self.layout)
            self.accepted.add(kind)
        return series


def _check_steps(grids: list[RegularRows]) -> None:
    steps = [grid.calendar.frequency for grid in grids if grid.calendar and len(grid.values) > 1]
    for step in steps[1:]:
        if step.unit != steps[0].unit or abs(step.count / steps[0].count - 1) > _STEP_TOLERANCE:
            raise InvalidData(f"the experiments differ in their time step: {steps[0]} and {step}")


def _late_start(series: Series) -> list[Notice]:
    late = sum(int(np.isnan(record.y).all(axis=1).argmin()) for record in series.records)
    message = f"the target is missing in the first {late} rows, so training starts after them"
    return [Notice("missing_at_start", message)] if late else []
