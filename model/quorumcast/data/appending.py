"""New and corrected observations for a trained model, and series that it has not seen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.data.categories import new_labels
from quorumcast.data.changes import Change, ChangeSummary, PlannedChange, outermost
from quorumcast.data.columns import Layout
from quorumcast.data.escapes import without_escapes
from quorumcast.data.grid import MAX_ABSENT_STEPS, Placer
from quorumcast.data.isolation import each_series
from quorumcast.data.labels import Label, read_labels
from quorumcast.data.later import new_series, rows_by_series
from quorumcast.data.odd_dates import absent_steps, odd_dates, widest_gap
from quorumcast.data.options import ColumnOptions
from quorumcast.data.partial_steps import check_overwriting, without_partial_steps
from quorumcast.data.patches import HELD, Patch, patch_of
from quorumcast.data.rows import Rows
from quorumcast.data.series import Series, key_of, tagged
from quorumcast.data.steps import CalendarStep
from quorumcast.data.table import Data, Table, as_table, listing
from quorumcast.data.table_end import TableEnd
from quorumcast.data.time.calendar import Calendar
from quorumcast.errors import InvalidData, QuorumcastError, Unsupported

# Up to this many filled steps for each series, a table only grows as it would with real rows. An
# append that fills more is counted together with what is stored, for which all series are loaded.
_ORDINARY_GAP = 31

CheckNew = Callable[[Mapping[str, Patch]], Mapping[str, QuorumcastError]]
"""From the rows of the new series, by key, to why some of them cannot be forecast."""


@dataclass(slots=True)
class _SentRows:
    """The rows sent for one series. `series` is the stored one, or None if they start it."""

    patch: Patch
    series: Series | None
    notices: list[Notice]


def append_rows(
    stored: Mapping[str, Series],
    table_end: Callable[[], TableEnd],
    layout: Layout,
    options: ColumnOptions,
    data: Data,
    allow_gap: bool,
    check_new: CheckNew,
) -> PlannedChange:
    """Merge rows into the stored series by their times. A null never erases a stored value.

    `allow_gap` confirms rows with odd dates, and those that fill a step only in part.
    """
    if not layout.time_cols:
        raise Unsupported(
            "the model was trained without times, so new rows cannot be told from repeated ones; "
            "train with `ds` (row numbers will do), or forecast from a `history`"
        )
    table = without_escapes(as_table(data).read_like(layout.spelling), layout, stored)
    table, absent_columns = _with_every_column(table, layout)
    notices: list[Notice] = []
    table = without_partial_steps(table, layout, options, allow_gap, notices)
    build = _PatchBuilder(stored, layout, Placer(options), absent_columns, allow_gap)
    read = each_series(rows_by_series(table, layout, stored, "appending", notices), build, notices)
    sent = {key_of(each.patch.id): each for each in read}
    if not allow_gap:
        patches = {key: each.patch for key, each in sent.items()}
        known = {key: each.series for key, each in sent.items() if each.series}
        odd = odd_dates(patches, known, stored, table_end, layout.absent_is_zero)
        advice = "correct the time, or confirm it with `allow_gap`"
        sent = _without(
            sent, {k: InvalidData(f"{why}; {advice}") for k, why in odd.items()}, notices
        )
    _check_filled_cells(sent, stored, table_end, layout, build.placer)
    new = {key: each.patch for key, each in sent.items() if each.series is None}
    sent = _without(sent, check_new(new) if new else {}, notices)
    planned = _planned(sent, layout, new_labels(table, layout), notices)
    return _with_reported_steps(planned, table_end()) if layout.absent_is_zero else planned


def _with_reported_steps(planned: PlannedChange, end: TableEnd) -> PlannedChange:
    """Mark unknown steps that the sent sales cover: nothing else was sold in them."""
    patches = planned.sent.patches.values() if end.unknown else ()
    steps = outermost(
        CalendarStep(own.calendar, int(tick))
        for own in patches
        for tick in own.ticks[[0, -1]]
        if own.calendar
    )
    if not steps or not end.has_unknown_from(steps[0]):
        return planned
    reported = ((steps[0], steps[1]),)
    change, sent = (Change(own.patches, (), reported) for own in (planned.change, planned.sent))
    return replace(planned, change=change, sent=sent)


def _without(
    sent: dict[str, _SentRows], refusals: Mapping[str, QuorumcastError], notices: list[Notice]
) -> dict[str, _SentRows]:
    """Drop the refused series, each with a notice. Raises the first refusal if none is left."""

    def accept(unique_id: Label | None, key: str) -> str:
        if key in refusals:
            raise refusals[key]
        return key

    if not refusals:
        return sent
    kept = each_series(((each.patch.id, key) for key, each in sent.items()), accept, notices)
    return {key: sent[key] for key in kept}


def _check_filled_cells(
    sent: Mapping[str, _SentRows],
    stored: Mapping[str, Series],
    table_end: Callable[[], TableEnd],
    layout: Layout,
    placer: Placer,
) -> None:
    """Refuse rows whose gaps would take the cells for steps without a row past their limit."""
    known = [(each.patch, each.series) for each in sent.values() if each.series]
    steps = sum(absent_steps(patch, series) for patch, series in known)
    if layout.absent_is_zero:  # Every series gets zeros up to the table's newest row.
        newest = cache(table_end().newest_tick)
        patches = [each.patch for each in sent.values()]
        ends = ((int(own.ticks[-1]), newest(own.calendar)) for own in patches if own.calendar)
        beyond = max((last - end for last, end in ends if end is not None), default=0)
        steps = max(steps, beyond * len(stored) - sum(len(own.ticks) for own in patches))
        steps += max(-beyond, 0) * (len(sent) - len(known))
    n_columns = len(layout.value_cols)
    placer.count_filled(steps * n_columns)
    if placer.filled > _ORDINARY_GAP * len(stored) * n_columns:
        placer.count_filled(sum(map(_count_filled_steps, stored.values())) * n_columns)


def _count_filled_steps(series: Series) -> int:
    record = series.records[-1]
    empty = np.isnan(record.y).all(axis=1) & np.isnan(record.x).all(axis=1)
    return int(np.count_nonzero(empty if series.absent is None else empty | series.absent))


def _planned(
    sent: Mapping[str, _SentRows],
    layout: Layout,
    labels: Mapping[float, str],
    notices: list[Notice],
) -> PlannedChange:
    whole, differing, steps = dict[str, Patch](), dict[str, Patch](), list[CalendarStep]()
    added = corrected = 0
    for key, each in sent.items():
        whole[key] = patch = _with_labels(each.patch, labels) if labels else each.patch
        n_corrected, series = 0, each.series
        if series and patch.ticks[0] < series.start + series.length:
            is_new, is_corrected = _compared(series, patch)
            n_corrected, rows = int(is_corrected.sum()), is_new | is_corrected
            patch = patch._replace(ticks=patch.ticks[rows], values=patch.values[rows])
        if n_corrected:
            message = f"{n_corrected} stored rows were given new values"
            each.notices.append(Notice("rows_corrected", message))
        # In a list of sales, most steps of most series have no row.
        if series and not layout.absent_is_zero and (absent := absent_steps(each.patch, series)):
            message = f"{absent} steps have no row, and count as missing"
            each.notices.append(Notice("rows_absent", message))
        notices += tagged(each.notices, patch.id)
        if len(patch.ticks) and patch.calendar:
            differing[key] = patch
            steps += [CalendarStep(patch.calendar, int(patch.ticks[row])) for row in (0, -1)]
            added, corrected = added + len(patch.ticks) - n_corrected, corrected + n_corrected
    start, end = [step.label for step in outermost(steps)] or (None, None)
    summary = ChangeSummary(
        kind="append",
        series=len(differing),
        added=added,
        corrected=corrected,
        new_series=[each.patch.id for each in sent.values() if each.series is None],
        start=start,
        end=end,
    )
    return PlannedChange(Change(differing), Change(whole), summary, tuple(notices))


def _compared(series: Series, patch: Patch) -> tuple[Bools, Bools]:
    """Which rows are for a step that had none, and which give a stored row other values."""
    record, rows = series.records[-1], patch.ticks - series.start
    rows = rows[rows < series.length]
    old, sent = np.hstack([record.y[rows], record.x[rows]]), patch.values[: len(rows)]
    differs = ((sent != old) & ~np.isnan(sent)).any(axis=1)
    is_new, is_corrected = np.ones(len(patch.ticks), bool), np.zeros(len(patch.ticks), bool)
    is_new[: len(rows)] = differs & np.isnan(old).all(axis=1)
    if series.absent is not None:
        is_new[: len(rows)] |= series.absent[rows]
    is_corrected[: len(rows)] = differs & ~is_new[: len(rows)]
    return is_new, is_corrected


def _with_labels(patch: Patch, texts: Mapping[float, str]) -> Patch:
    codes = set(patch.values[patch.values < 0].tolist())
    return patch._replace(new_labels=tuple(sorted(texts[code] for code in codes & set(texts))))


def _with_every_column(table: Table, layout: Layout) -> tuple[Table, list[str]]:
    """Add, empty, the columns that a correction left out. Also returns their names."""
    lone_target = len(layout.roles.targets) == 1 and table.find("y")
    wanted = layout.roles.drivers if lone_target else layout.value_cols
    absent = [name for name in wanted if not table.find(name)]
    if len(absent) in (0, len(layout.value_cols)):
        return table, []
    empty = {name: [None] * len(table) for name in absent}
    return replace(table, columns={**table.columns, **empty}, recode=None), absent


@dataclass
class _PatchBuilder:
    """A callable that checks the rows sent for each series, and makes a patch of them."""

    stored: Mapping[str, Series]
    layout: Layout
    placer: Placer
    absent_columns: list[str]
    allow_gap: bool
    _ticks: dict[object, Ints] = field(default_factory=dict)
    _experiments: tuple[list[Label], Ints] | None = None

    def __call__(self, unique_id: Label | None, rows: Rows) -> _SentRows:
        if rows.times is None:
            raise InvalidData("appended rows need their times, in `ds` or the trained time column")
        notices: list[Notice] = []
        if (series := self.stored.get(key_of(unique_id))) is None:
            return _SentRows(self._new_series(unique_id, rows, notices), None, notices)
        self._check_experiment(series, rows)
        return _SentRows(self._rows_of(series, rows, notices), series, notices)

    @cached_property
    def _like(self) -> Series:
        return self.stored[next(iter(self.stored))]

    def _new_series(self, unique_id: Label | None, rows: Rows, notices: list[Notice]) -> Patch:
        self._check_columns()
        like = self._like
        series = new_series(unique_id, like, rows, self.placer, self.layout, notices)
        if series.calendar and like.calendar and series.calendar.dated != like.calendar.dated:
            raise InvalidData(f"{rows.describe(0)} is not a time like those of the other series")
        if np.isnan(series.records[-1].y).all(axis=0).any():
            raise InvalidData("a new series needs a value of the target")
        notices.append(Notice("series_added", "the series is new, and joins the next retraining"))
        return patch_of(series)

    def _rows_of(self, series: Series, rows: Rows, notices: list[Notice]) -> Patch:
        calendar, record = series.calendar, series.records[-1]
        if self.layout.absent_is_zero and rows.table.blank is not None:
            filled = np.flatnonzero(~rows.part_of(rows.table.blank))
            rows = rows.take(filled) if len(filled) else rows
        assert calendar is not None and rows.times is not None
        rows.checked_values(notices, beside=np.concatenate([record.y, record.x], axis=1))
        for name in self.absent_columns:  # A blank flag or label would count as a value.
            rows.values[:, self.layout.value_cols.index(name)] = np.nan
        ticks, values = self._on_steps(calendar, rows, notices)
        end = series.start + series.length
        if ticks[0] < series.start and not np.isnan(record.y).all():
            raise InvalidData(
                f"{calendar.labels(int(ticks[0]), 1)[0]} is before the series' first row, "
                f"{calendar.labels(series.start, 1)[0]}; train again to add earlier rows"
            )
        if ticks[0] < end and not self.allow_gap:
            check_overwriting(series, rows, int(ticks[0]), self.placer.options)
        if rows.table.source.get("layout") == "tags":
            _hold_unlogged_tags(values, ticks >= end, record.y.shape[1])
        if ticks[-1] >= end:
            self._check_columns()
            calendar = calendar.in_zone_of(rows.times)
        elif self.absent_columns and series.absent is not None:
            self._keep_zeros(values, series.absent[ticks - series.start])
        patch = Patch(series.id, calendar, ticks, values, (), False, series.static)
        if ticks[-1] - end > MAX_ABSENT_STEPS and absent_steps(patch, series) > MAX_ABSENT_STEPS:
            before, after = (
                CalendarStep(calendar, tick).label for tick in widest_gap(patch, series)
            )
            raise InvalidData(
                f"the gap is from {before} to {after}, and the limit is {MAX_ABSENT_STEPS:,} steps"
            )
        return patch

    def _keep_zeros(self, values: Floats, had_no_row: Bools) -> None:
        """Keep a day's zero sales when only its inputs, such as a price, are corrected."""
        for column, name in enumerate(self.layout.roles.targets):
            if name in self.absent_columns:
                values[had_no_row, column] = 0

    def _on_steps(
        self, calendar: Calendar, rows: Rows, notices: list[Notice]
    ) -> tuple[Ints, Floats]:
        """Ascending ticks with their values. Most series of a table have the same times."""
        times = rows.times
        assert times is not None
        offsets = None if times.offsets is None else times.offsets.tobytes()
        key = calendar, times.values.tobytes(), offsets
        if (ticks := self._ticks.get(key)) is not None:
            return ticks, rows.values
        ticks = self.placer.ticks_on(calendar, rows, times)
        if (ticks[1:] > ticks[:-1]).all():
            self._ticks[key] = ticks
        return self.placer.one_per_step(rows, ticks, notices)

    def _check_columns(self) -> None:
        if self.absent_columns:
            raise InvalidData(
                f"new rows need {listing(self.absent_columns)} too, with nulls where unknown; "
                "only a correction may leave columns out"
            )

    def _check_experiment(self, series: Series, rows: Rows) -> None:
        if name := self.layout.experiment_col and rows.table.find(self.layout.experiment_col):
            self._experiments = self._experiments or read_labels(rows.table, name)
        for label, _ in rows.split(*self._experiments) if self._experiments else ():
            if key_of(label) != key_of(series.experiment):
                raise InvalidData(
                    f"rows can be appended only to the last experiment, {series.experiment!r}; "
                    f"train again to add {label!r}"
                )


def _hold_unlogged_tags(values: Floats, is_new: Bools, n_targets: int) -> None:
    """Mark a tag as held until its first row: a historian logs a tag only when it moves."""
    drivers = values[:, n_targets:]
    logged = is_new & ~np.isnan(values).all(axis=1)
    drivers[np.logical_and.accumulate(np.isnan(drivers)) & logged[:, None]] = HELD
