"""New and corrected observations for a trained model, and series that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.data.categories import new_labels
from quorumcast.data.changes import Addition, overlay
from quorumcast.data.columns import Layout
from quorumcast.data.grid import MAX_ABSENT_STEPS, Placer
from quorumcast.data.isolation import SKIPPED, each_series, skipped
from quorumcast.data.labels import Label, read_labels
from quorumcast.data.later import new_series, rows_by_series
from quorumcast.data.options import ColumnOptions
from quorumcast.data.partial_steps import without_partial_steps
from quorumcast.data.rows import Rows
from quorumcast.data.series import Series, as_record, key_of, tagged
from quorumcast.data.table import Data, Table, as_table, listing
from quorumcast.data.time.calendar import Calendar
from quorumcast.data.time.frequency import DAY
from quorumcast.errors import InvalidData, QuorumcastError, Unsupported
from quorumcast.notices import Notice

# A leap past a series' end is suspect if a mistyped year or month would explain it: from so many
# absent steps that last so many days. Steps that are plain numbers last a day each, or are years.
_SUSPECT_LEAPS = ((3, 360), (27, 27))
_YEARS = range(1000, 3000)


@dataclass(frozen=True)
class Appended:
    """What a table does to a model's series.

    change: the rows that are new or differ. sent: every row that was accepted.
    new_series: the keys of the series that it adds.
    """

    change: Addition
    sent: Addition
    added: int
    corrected: int
    new_series: tuple[str, ...]
    notices: tuple[Notice, ...]

    def without(self, refusals: Mapping[str, QuorumcastError]) -> "Appended":
        """With some of the new series left out. Raises if nothing is left."""
        if not refusals:
            return self
        gone = [self.sent.patches[key] for key in refusals]
        if len(gone) == len(self.sent.patches):
            refusal = refusals[gone[0].key]
            refusal.args = (f"the new series {gone[0].id!r} cannot be forecast: {refusal}",)
            raise refusal

        def rest(whole: Addition) -> Addition:
            patches = {key: patch for key, patch in whole.patches.items() if key not in refusals}
            return replace(whole, patches=patches)

        notices = [notice for notice in self.notices if key_of(notice.unique_id) not in refusals]
        return Appended(
            rest(self.change),
            rest(self.sent),
            self.added - sum(series.length for series in gone),
            self.corrected,
            tuple(key for key in self.new_series if key not in refusals),
            (*notices, *(skipped(series.id, str(refusals[series.key])) for series in gone)),
        )


def append_rows(
    stored: Mapping[str, Series],
    layout: Layout,
    options: ColumnOptions,
    data: Data,
    allow_gap: bool = False,
) -> Appended:
    """Merge rows into the stored series by their times. A null never erases a stored value.

    `allow_gap` confirms rows that lie far past their series' end, or fill a step only in part.
    """
    if not layout.time_cols:
        raise Unsupported(
            "the model was trained without times, so new rows cannot be told from repeated ones; "
            "train with `ds` (row numbers will do), or forecast from a `history`"
        )
    table, absent = _with_every_column(as_table(data).read_like(layout.spelling), layout)
    notices: list[Notice] = []
    table = without_partial_steps(table, layout, options, allow_gap, notices)
    merger = _Merger(stored, layout, Placer(options), table, absent, allow_gap, notices)
    each_series(rows_by_series(table, layout, stored, "appending", notices), merger, notices)
    if layout.absent_is_zero:
        merger.extend_the_others()
    if texts := new_labels(table, layout):
        for patches in (merger.differing, merger.sent):
            patches.update({key: _with_labels(patch, texts) for key, patch in patches.items()})
    return Appended(
        Addition(merger.differing, layout.absent_is_zero),
        Addition(merger.sent, layout.absent_is_zero),
        merger.added,
        merger.corrected,
        tuple(merger.new_series),
        tuple(notices),
    )


def _with_labels(patch: Series, texts: Mapping[float, str]) -> Series:
    x = patch.records[-1].x
    used = (texts[code] for code in set(x[x < 0].tolist()) if code in texts)
    return replace(patch, new_labels=tuple(sorted(used)))


def _with_every_column(table: Table, layout: Layout) -> tuple[Table, list[str]]:
    """A correction may leave columns out. The table with those empty, and their names."""
    lone_target = len(layout.roles.targets) == 1 and table.find("y")
    wanted = layout.roles.drivers if lone_target else layout.value_cols
    absent = [name for name in wanted if not table.find(name)]
    if len(absent) in (0, len(layout.value_cols)):
        return table, []
    empty = {name: [None] * len(table) for name in absent}
    return replace(table, columns={**table.columns, **empty}, recode=None), absent


@dataclass
class _Merger:
    """Called with each series' rows, it gathers what they change."""

    stored: Mapping[str, Series]
    layout: Layout
    placer: Placer
    table: Table
    absent_columns: list[str]
    allow_gap: bool
    notices: list[Notice]
    sent: dict[str, Series] = field(default_factory=dict)
    differing: dict[str, Series] = field(default_factory=dict)
    new_series: list[str] = field(default_factory=list)
    added: int = 0
    corrected: int = 0
    _ticks: dict[object, Ints] = field(default_factory=dict)

    def __call__(self, unique_id: Label | None, rows: Rows) -> None:
        if rows.times is None:
            raise InvalidData("appended rows need their times, in `ds` or the trained time column")
        own: list[Notice] = []
        if (series := self.stored.get(key_of(unique_id))) is None:
            self._add_series(unique_id, rows, own)
        else:
            self._check_experiment(series, rows)
            self._merge(series, rows, own)
        if own:
            self.notices.extend(tagged(own, unique_id if series is None else series.id))

    def extend_the_others(self) -> None:
        """In a list of sales, a series that has no row up to the newest time sold nothing."""
        ends: dict[Calendar | None, int] = {}
        for patch in self.differing.values():
            end = patch.start + patch.length
            ends[patch.calendar] = max(ends.get(patch.calendar, end), end)
        nothing = np.full((1, len(self.layout.value_cols)), np.nan)
        refused = {key_of(n.unique_id) for n in self.notices if n.code == SKIPPED}
        for key, series in self.stored.items() if self.added else ():
            end = ends.get(series.calendar, series.start)
            if end > series.start + series.length and series.calendar and key not in refused:
                last = _patch(series, series.calendar, np.array([end - 1]), nothing)
                for patches in (self.differing, self.sent):
                    patches[key] = overlay(patches[key], last) if key in patches else last

    @cached_property
    def _like(self) -> Series:
        return self.stored[next(iter(self.stored))]

    def _add_series(self, unique_id: Label | None, rows: Rows, notices: list[Notice]) -> None:
        self._check_columns()
        like = self._like
        series = new_series(unique_id, like, rows, self.placer, self.layout, notices)
        if series.calendar and like.calendar and series.calendar.dated != like.calendar.dated:
            raise InvalidData(f"{rows.describe(0)} is not a time like those of the other series")
        if np.isnan(series.records[-1].y).all(axis=0).any():
            raise InvalidData("a new series needs a value of the target")
        notices.append(Notice("series_added", "the series is new, and joins the next retraining"))
        self.sent[series.key] = self.differing[series.key] = series
        self.new_series.append(series.key)
        self.added += series.length

    def _merge(self, series: Series, rows: Rows, notices: list[Notice]) -> None:
        calendar, record = series.calendar, series.records[-1]
        assert calendar is not None and rows.times is not None
        rows.checked_values(notices, beside=np.concatenate([record.y, record.x], axis=1))
        for name in self.absent_columns:  # A blank flag or label would count as a value.
            rows.values[:, self.layout.value_cols.index(name)] = np.nan
        ticks, values = self._on_steps(calendar, rows, notices)
        first, last, end = int(ticks[0]), int(ticks[-1]), series.start + series.length
        if first < series.start:
            raise InvalidData(
                f"{calendar.labels(first, 1)[0]} is before the series' first row, "
                f"{calendar.labels(series.start, 1)[0]}; train again to add earlier rows"
            )
        n_old = 0 if first >= end else int(ticks.searchsorted(end))
        if last >= end:
            self._check_columns()
            if absent := last + 1 - end - (len(ticks) - n_old):
                self._check_leap(series, calendar, ticks[n_old:], absent)
                meaning = "zero" if self.layout.absent_is_zero else "missing"
                message = f"{absent} steps have no row, and count as {meaning}"
                notices.append(Notice("rows_absent", message))
            calendar = calendar.in_zone_of(rows.times)
            self.added += last + 1 - end
        patch = self.sent[series.key] = _patch(series, calendar, ticks, values)
        if n_old:
            differs = _differs(series, ticks, values, n_old)
            if corrected := int(differs[:n_old].sum()):
                message = f"{corrected} stored rows were given new values"
                notices.append(Notice("rows_corrected", message))
                self.corrected += corrected
            if not differs.any():
                return
            patch = _patch(series, calendar, ticks[differs], values[differs])
        self.differing[series.key] = patch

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

    def _check_leap(self, series: Series, calendar: Calendar, new: Ints, absent: int) -> None:
        ticks = np.concatenate([[series.start + series.length - 1], new])
        widest = int(np.diff(ticks).argmax())
        before, after = (int(tick) for tick in ticks[widest : widest + 2])
        gap = (
            f"{absent:,} steps of {calendar.frequency} would have no row, and the widest gap is "
            f"from {calendar.labels(before, 1)[0]} to {calendar.labels(after, 1)[0]}"
        )
        if absent > MAX_ABSENT_STEPS:
            raise InvalidData(f"{gap}; the limit is {MAX_ABSENT_STEPS:,} steps")
        suspect = absent > series.length + len(new) or _is_suspect(calendar, before, after)
        if suspect and not self.allow_gap:
            raise InvalidData(f"{gap}; correct the time, or confirm it with `allow_gap`")

    @cached_property
    def _experiments(self) -> tuple[list[Label], Ints] | None:
        name = self.layout.experiment_col and self.table.find(self.layout.experiment_col)
        return read_labels(self.table, name) if name else None

    def _check_experiment(self, series: Series, rows: Rows) -> None:
        for label, _ in rows.split(*self._experiments) if self._experiments else ():
            if key_of(label) != key_of(series.experiment):
                raise InvalidData(
                    f"rows can be appended only to the last experiment, {series.experiment!r}; "
                    f"train again to add {label!r}"
                )


def _is_suspect(calendar: Calendar, before: int, after: int) -> bool:
    absent = after - before - 1
    first, last = calendar.times_at(np.array([before + 1, after])).tolist()
    if calendar.dated:
        days = (last - first) / DAY
    else:
        days = absent * (365 if calendar.frequency.count == 1 and first in _YEARS else 1)
    return any(absent >= steps and days >= least for steps, least in _SUSPECT_LEAPS)


def _differs(series: Series, ticks: Ints, values: Floats, n_old: int) -> Bools:
    """Which rows say something new. The first `n_old` are within the series."""
    record, rows = series.records[-1], ticks[:n_old] - series.start
    old, sent = np.hstack([record.y[rows], record.x[rows]]), values[:n_old]
    differs = np.ones(len(ticks), bool)
    differs[:n_old] = ((sent != old) & ~np.isnan(sent)).any(axis=1)
    return differs


def _patch(series: Series, calendar: Calendar, ticks: Ints, values: Floats) -> Series:
    first, span = int(ticks[0]), int(ticks[-1] - ticks[0]) + 1
    if span > len(ticks):
        dense = np.full((span, values.shape[1]), np.nan)
        dense[ticks - first] = values
        values = dense
    records = (as_record(values, series.records[-1].y.shape[1]),)
    return replace(series, records=records, calendar=calendar, start=first)
