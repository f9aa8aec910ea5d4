"""A `future` table: the inputs and controls for the steps after each series."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.categories import with_blank_flags_as_zero
from quorumcast.data.columns import Layout
from quorumcast.data.escapes import without_escapes
from quorumcast.data.grid import Placer
from quorumcast.data.groups import RowBlock
from quorumcast.data.later import read_later
from quorumcast.data.options import ColumnOptions
from quorumcast.data.resampling import resampled, run_starts
from quorumcast.data.rows import Rows
from quorumcast.data.series import Series, key_of
from quorumcast.data.stray_ids import check_no_stray_ids
from quorumcast.data.table import Data, as_table, listing
from quorumcast.data.table_end import TableEnd, up_to_date
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.data.time.coverage import Extent
from quorumcast.data.time.frequency import EVERY_DAY
from quorumcast.errors import InvalidData, InvalidOption, QuorumcastError


@dataclass
class Future:
    """A `future` table, which is read once however many series use it.

    A table that names no series is for all of them.

    names: the columns that it must give
    allow_gaps: whether a missing cell is NaN, and not refused
    keys: those of all the model's series
    table_end: where those end, if the stored rows are used
    holidays: which of so many steps after a series are public holidays, and so need no row
    """

    data: "Data | None"
    layout: Layout
    options: ColumnOptions
    names: tuple[str, ...]
    notices: list[Notice]
    allow_gaps: bool = False
    keys: Collection[str] = ()
    table_end: Callable[[], TableEnd] | None = None
    holidays: Callable[[Series, int], Collection[int]] = lambda *_: ()

    @cached_property
    def _places(self) -> "dict[str | None, tuple[_FutureBlock, int]]":
        if self.data is None:
            raise self._needed()
        table = as_table(self.data).read_like(self.layout.spelling)
        table = without_escapes(table, self.layout, self.keys)
        groups = read_later(table, self.layout, self.names, "`future`", self.notices)
        if groups.ids[0] is None and self.layout.id_col:
            check_no_stray_ids(groups.rows, self.keys)
        return {
            None if unique_id is None else key_of(unique_id): (plans, index)
            for plans in map(_FutureBlock, groups.blocks())
            for index, unique_id in enumerate(plans.block.ids)
        }

    def _needed(self) -> InvalidOption:
        return InvalidOption(f"`future` must give {listing(self.names)} for the steps ahead")

    def check(self) -> None:
        """Refuse a table that is wrong for every series."""
        if self.data is not None and self.names:
            _ = self._places
        elif self.data is not None:
            message = "`future` was ignored: the model has no `inputs` or `controls`"
            self.notices.append(Notice("future_ignored", message))

    def after_each(
        self, series: Sequence[Series], horizon: int
    ) -> list[tuple[Series, Floats] | QuorumcastError]:
        """For each series, the rows to forecast from and those ahead, or why there are none.

        Last rows that have inputs and no target are a plan. It is the future if none is given,
        and a future for its times replaces it. The series is then cut before it. A series
        that has stopped goes on from the table's end, unless the future is for its own next steps.
        """
        if self.names:
            self.check()
        # A plant's record goes on from its last row, whatever other plants have done since.
        end = self.table_end() if self.table_end and not self.layout.roles.controls else TableEnd()
        outcomes: list[tuple[Series, Floats] | QuorumcastError] = []
        for each in series:
            try:
                if behind := end.steps_behind(each):
                    outcomes.append(self._after_stop(each, behind, horizon))
                else:
                    outcomes.append(self._with_plan(each, horizon))
            except QuorumcastError as refusal:
                outcomes.append(refusal)
        return outcomes

    def _after_stop(self, series: Series, behind: int, horizon: int) -> tuple[Series, Floats]:
        try:
            longer, notice = up_to_date(series, behind)
            ahead = longer, self.after(longer, horizon)
        except QuorumcastError:
            if self.names:
                with suppress(QuorumcastError):
                    return self._with_plan(series, horizon)
            raise
        self.notices.append(notice)
        return ahead

    def _with_plan(self, series: Series, horizon: int) -> tuple[Series, Floats]:
        if not self.names:
            return series, np.empty((horizon, 0))
        observed = series.observed()
        if self.data is not None:
            if observed is not series and self._starts_in_plan(observed, series):
                series = observed
            return series, self.after(series, horizon)
        plan = self._past(series)[observed.length :]
        if np.isnan(plan).all():
            raise self._needed()
        if (planned := int(np.append(np.isnan(plan).any(axis=1), True).argmax())) < horizon:
            raise InvalidData(
                f"the rows after the last target give {listing(self.names)} for {planned} steps, "
                f"and {horizon} are needed; add rows, lower `horizon` or give `future`"
            )
        message = "the last rows have inputs and no target, and were taken as the `future`"
        if (notice := Notice("planned_rows", message)) not in self.notices[-1:]:
            self.notices.append(notice)
        return observed, plan[:horizon]

    def _starts_in_plan(self, observed: Series, series: Series) -> bool:
        plans, index = self._place_of(series)
        rows = plans.block.rows_of(index)
        if not (series.calendar and rows.times and rows.times.dated == series.calendar.dated):
            return False
        return series.start + observed.length in series.calendar.locate(rows.times)[0]

    def _place_of(self, series: Series) -> "tuple[_FutureBlock, int]":
        place = self._places.get(None) or self._places.get(series.key)
        if place is None:
            raise InvalidData("`future` has no rows for this series")
        return place

    def after(self, series: Series, horizon: int | None) -> Floats:
        """The rows for the steps after `series`: matched by time if both have times."""
        if not self.names:
            return np.empty((horizon or (0 if self.data is None else len(as_table(self.data))), 0))
        plans, index = self._place_of(series)
        resampling = self.options.resample if self.options.freq else None
        run = plans.run_after(series, index, horizon) if horizon and not resampling else None
        if run is not None:
            return run
        rows = plans.block.rows_of(index)
        # What is a code beside one series is none beside another.
        rows = Rows(rows.facts, rows.values.copy(), rows.times, rows.timeless, rows.source)
        values = rows.checked_values([], beside=self._past(series))
        # A blank in a file is an unticked flag. A null in JSON is a value that is lacking.
        if rows.table.guess and not (self.allow_gaps or self.layout.roles.controls):
            values = rows.values = with_blank_flags_as_zero(
                values, self._past(series), self.notices
            )
        if resampling and rows.times and series.calendar:
            rows = self._resampled(series, series.calendar, rows, resampling)
            values = rows.values
        elif resampling:
            self._check_summed_inputs(is_finer=False)
        horizon = horizon or len(values)
        timed = rows.times is not None and series.calendar is not None
        optional = partial(self.holidays, series, horizon)
        if len(values) < horizon and not (timed and len(values) and optional()):
            raise InvalidData(f"too few rows in `future`: have {len(values)}, need {horizon}")
        order = _steps_ahead(series, rows, horizon, self.options, optional)
        values = values[order]
        if not self.allow_gaps and np.isnan(values).any():
            row, column = np.argwhere(np.isnan(values))[0]
            place = rows.describe(int(order[row]), (rows.names[column],))
            raise InvalidData(f"`future`, {place} is missing; every step ahead needs a value")
        return values

    def _resampled(self, series: Series, calendar: Calendar, rows: Rows, how: str) -> Rows:
        """One row for each step after the series, combined as those of training were."""
        assert rows.times is not None
        ticks = Placer(self.options).ticks_on(calendar, rows, rows.times)
        order = np.argsort(rows.times.local(0), kind="stable")
        self._check_summed_inputs(is_finer=len(run_starts(ticks[order])) < len(ticks))
        first, last = series.start + series.length, ticks.max()
        if self.layout.sums_inputs:  # A sum of some days of a week is no sum of the week.
            whole = Extent.of(rows.times).whole_steps(calendar, self.layout.row_pause)
            first, last = max(first, whole[0]), whole[1]
        if not len(order := order[(ticks[order] >= first) & (ticks[order] <= last)]):
            return rows.take(order)
        starts = run_starts(ticks[order])
        steps = rows.take(order[starts])
        steps.values = resampled(rows.values[order], starts, rows.facts, how)
        return steps

    def _check_summed_inputs(self, is_finer: bool) -> None:
        numeric = [name for name in self.names if name not in self.layout.labels_by_input]
        if self.layout.sums_inputs and numeric and not is_finer:
            raise InvalidData(
                f"this model was trained by an earlier release, on the sum of {listing(numeric)} "
                f"in each step of {self.options.freq}, and one value for a step may be a sum or a "
                "mean; give `future` with its times at the step of the training rows, or train "
                "again from the original table"
            )

    def _past(self, series: Series) -> Floats:
        drivers = self.layout.roles.drivers
        return series.records[-1].x[:, [drivers.index(name) for name in self.names]]


class _FutureBlock:
    """A block of a `future` table, with a quick way for series that have a row to each step."""

    def __init__(self, block: RowBlock) -> None:
        self.block = block
        self.runs: dict[Calendar | None, list[int | None]] = {}
        self.asked = 0

    def run_after(self, series: Series, index: int, horizon: int) -> Floats | None:
        """The rows for the steps after `series`, if those of series `index` are such a run."""
        block, calendar = self.block, series.calendar
        self.asked += 1
        if (starts := self.runs.get(calendar)) is None:
            # Looking at a whole block pays only if many series share each calendar.
            if self.asked < 2 ** (len(self.runs) + 1):
                return None
            starts = self.runs[calendar] = self._starts(calendar)
        if (start := starts[index]) is None:
            return None
        skipped = series.start + series.length - start if block.rows.times else 0
        run = block.rows.values[block.spans[index]][skipped : skipped + horizon]
        return run if skipped >= 0 and len(run) == horizon else None

    def _starts(self, calendar: Calendar | None) -> list[int | None]:
        """The first tick of each series that is a run."""
        block, times = self.block, self.block.rows.times
        sound, starts = block.ordinary & block.complete, np.zeros(len(block.ids), np.int64)
        if times:
            if calendar is None or calendar.dated != times.dated:
                return [None] * len(starts)
            ticks, off = calendar.locate(times)
            sound &= ~block.any_of(off | (block.steps(ticks, 1) != 1))
            starts = ticks[block.edges[:-1]]
        return [s if run else None for s, run in zip(starts.tolist(), sound.tolist(), strict=True)]


def _steps_ahead(
    series: Series,
    rows: Rows,
    horizon: int,
    options: ColumnOptions,
    optional: Callable[[], Collection[int]],
) -> Ints:
    """Which of `rows` belongs to each step ahead. An `optional` step may take a neighbour's."""
    if rows.times is None:
        return np.arange(horizon)
    if (calendar := series.calendar) is None:
        return np.argsort(rows.times.local(0), kind="stable")[:horizon]
    open_rows = _rows_while_open(calendar, rows.times)
    ticks = Placer(options).ticks_on(calendar, rows.take(open_rows), rows.times[open_rows])
    ahead = ticks - (series.start + series.length)
    wanted = np.flatnonzero((ahead >= 0) & (ahead < horizon))
    counts = np.bincount(ahead[wanted], minlength=horizon)
    wrong = counts != 1
    if wrong.any() and len(wanted):
        wrong[[step for step in optional() if not counts[step]]] = False
    if wrong.any():
        step = int(wrong.argmax())
        (time,) = calendar.labels(series.start + series.length + step, 1)
        raise InvalidData(
            f"`future` has {counts[step]} rows for {time}, step {step + 1} ahead, and needs one"
        )
    in_turn = open_rows[wanted[np.argsort(ahead[wanted])]]
    return np.asarray(in_turn[np.maximum(counts.cumsum() - 1, 0)])


def _rows_while_open(calendar: Calendar, times: Times) -> Ints:
    """All rows but those on days of the week, or at hours, that the calendar leaves out."""
    frequency, rows = calendar.frequency, np.arange(len(times.values))
    if not times.dated or not (frequency.slots or frequency.weekmask != EVERY_DAY):
        return rows
    off = calendar.locate(times)[1]
    return rows if off.all() else rows[~off]
