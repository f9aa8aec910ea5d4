"""What happens to one series after training: rows are sent or removed, or it is retired.

A patch holds the rows that were sent and nothing that follows from them. Any run of patches can be
combined into one with the same effect, and applying one twice is the same as applying it once.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.records import Record
from quorumcast.data.labels import Label
from quorumcast.data.resampling import last_of_runs, run_starts
from quorumcast.data.series import Series, as_record
from quorumcast.data.statics import Static
from quorumcast.data.steps import CalendarStep
from quorumcast.data.time.calendar import Calendar

Span = tuple[int, int]
"""A first tick, and the tick after the last."""

OPEN = 2**61  # A span that starts at -OPEN or ends at OPEN has no bound on that side.
HELD = np.inf  # In a historian's export, the value of a tag that has not been stored again yet.
_NO_TICKS, _NO_VALUES = np.empty(0, np.int64), np.empty((0, 0))


class Patch(NamedTuple):
    """Changes to one series, which take effect in the order `retired`, `removed`, then the rows.

    ticks: those of the rows that were sent, ascending, on `calendar`.
    values: (n_rows, n_columns), the targets and then the drivers. NaN leaves a value as it is.
    removed: disjoint spans, ascending, whose earlier rows go.
    static, new_labels: as in `Series`, for a series that these rows start.
    """

    id: Label | None
    calendar: Calendar | None = None
    ticks: Ints = _NO_TICKS
    values: Floats = _NO_VALUES
    removed: tuple[Span, ...] = ()
    retired: bool = False
    static: Static = ()
    new_labels: tuple[str, ...] = ()

    def on(self, calendar: Calendar | None) -> "Patch | None":
        """The same patch in the ticks of `calendar`. None if it is not on those steps."""
        if calendar is self.calendar or not (len(self.ticks) or self.removed):
            return self
        if calendar is None or self.calendar is None:
            return None
        tick = int(self.ticks[0]) if len(self.ticks) else min(self.removed[0], key=abs)
        tick = tick if abs(tick) < OPEN // 2 else 0
        if (step := CalendarStep(self.calendar, tick).on(calendar)) is None:
            return None
        shift = step.tick - tick
        removed = tuple((first + shift, end + shift) for first, end in self.removed)
        return self._replace(calendar=step.calendar, ticks=self.ticks + shift, removed=removed)

    def last_target(self, n_targets: int) -> int | None:
        """The tick of the newest row that has a target."""
        if len(self.ticks) and self.values[-1, 0] == self.values[-1, 0]:
            return int(self.ticks[-1])
        known = self.ticks[~np.isnan(self.values[:, :n_targets]).all(axis=1)]
        return int(known[-1]) if len(known) else None


def patch_of(series: Series) -> Patch:
    """The patch that starts `series` with its last record."""
    record = series.records[-1]
    rows = np.arange(series.length) if series.absent is None else np.flatnonzero(~series.absent)
    values, labels = np.hstack([record.y, record.x])[rows], series.new_labels
    return Patch(
        series.id, series.calendar, series.start + rows, values, (), False, series.static, labels
    )


def combined(patches: Sequence[Patch]) -> Patch:
    """Combine several patches of one series into one that has the same effect."""
    if len(patches) == 1:
        return patches[0]
    retirements = [place for place, patch in enumerate(patches) if patch.retired]
    patches = patches[max(retirements, default=0) :]
    calendar = patches[-1].calendar
    ticks, values, removed, labels = list[Ints](), list[Floats](), list[Span](), set[str]()
    first = None  # The first patch with rows names and describes a new series.
    for own in patches:
        if (patch := own if own.calendar is calendar else own.on(calendar)) is None:
            continue
        if patch.removed and ticks:
            kept = ~_within(sent := np.concatenate(ticks), patch.removed)
            ticks, values = [sent[kept]], [np.concatenate(values)[kept]]
        removed += patch.removed
        if len(patch.ticks):
            first = first or patch
            ticks.append(patch.ticks)
            values.append(patch.values)
            labels.update(patch.new_labels)
    rows = _newest_values(np.concatenate(ticks), np.concatenate(values)) if ticks else ()
    first = first or patches[-1]
    return Patch(first.id, calendar, *rows)._replace(
        removed=_union(removed),
        retired=bool(retirements),
        static=first.static,
        new_labels=tuple(sorted(labels)),
    )


def _within(ticks: Ints, spans: Sequence[Span]) -> Bools:
    edges = np.array(spans).ravel()
    return np.asarray(edges.searchsorted(ticks, side="right") % 2 == 1)


def _newest_values(ticks: Ints, values: Floats) -> tuple[Ints, Floats]:
    if (ticks[1:] > ticks[:-1]).all():
        return ticks, values
    order = np.argsort(ticks, kind="stable")
    starts = run_starts(ticks[order])
    return ticks[order][starts], last_of_runs(values[order], starts)


def _union(spans: Iterable[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for first, end in sorted(spans):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((first, end))
    return tuple(merged)


def patched(series: Series | None, patch: Patch, n_targets: int, zero: bool) -> Series | None:
    """Apply a patch to a series. None, given or returned, is a series that does not exist.

    zero: whether the targets are zero in a step without a row. The result ends with its own last
    row; `TableEnd.extended` adds the zeros from there to the end of the table.
    """
    if series is None or patch.retired:
        if not len(patch.ticks):
            return None
        nothing = (as_record(patch.values[:0], n_targets),)
        series = Series(patch.id, nothing, patch.calendar, int(patch.ticks[0]), None, patch.static)
    if (placed := patch.on(series.calendar)) is None:
        return series
    record, start, absent = _continued(series, placed) or _merged(series, placed, zero)
    if np.isinf(record.x).any():
        record = Record(record.y, _with_held_values(record.x))
    labels = series.new_labels
    return Series(
        series.id,
        (*series.records[:-1], record),
        placed.calendar if len(placed.ticks) else series.calendar,
        start,
        series.experiment,
        series.static,
        tuple(sorted({*labels, *patch.new_labels})) if patch.new_labels else labels,
        absent,
    )


_Rows = tuple[Record, int, Bools | None]


def _continued(series: Series, patch: Patch) -> _Rows | None:
    """Add a row for each of the next steps: the usual, quick case. Otherwise None."""
    ticks, end = patch.ticks, series.start + series.length
    if patch.removed or series.absent is not None or not len(ticks):
        return None
    if ticks[0] != end or ticks[-1] != end + len(ticks) - 1:
        return None
    old = series.records[-1]
    new = as_record(patch.values, old.y.shape[1])
    longer = Record(np.concatenate([old.y, new.y]), np.concatenate([old.x, new.x]))
    return longer, series.start, None


def _merged(series: Series, patch: Patch, zero: bool) -> _Rows:
    record, ticks = series.records[-1], patch.ticks
    n_targets, start, end = record.y.shape[1], series.start, series.start + series.length
    if len(ticks):
        start, end = min(start, int(ticks[0])), max(end, int(ticks[-1]) + 1)
    values = np.full((end - start, n_targets + record.x.shape[1]), np.nan)
    absent = np.ones(end - start, bool)
    old = slice(series.start - start, series.start - start + series.length)
    values[old, :n_targets], values[old, n_targets:] = record.y, record.x
    absent[old] = False if series.absent is None else series.absent
    for first, stop in patch.removed:
        absent[max(first - start, 0) : max(stop - start, 0)] = True
    values[absent] = np.nan
    # Where an end was removed, the empty steps next to it go too, except in a list of sales.
    has_values = np.asarray(~np.isnan(values).all(axis=1))
    may_start = has_values if absent[old.start] and not zero else ~absent
    may_end = has_values.copy() if absent[old.stop - 1] and not zero else ~absent
    if len(rows := ticks - start):
        values[rows] = np.where(np.isnan(patch.values), values[rows], patch.values)
        absent[rows], may_start[rows], may_end[rows] = False, True, True
    if not may_start.any():  # Changes that were made apart have together removed every row.
        return as_record(values[:1], n_targets), start, None
    kept = slice(int(may_start.argmax()), len(values) - int(may_end[::-1].argmax()))
    values, absent = values[kept], absent[kept]
    if zero := zero and bool(absent.any()):
        values[absent, :n_targets] = 0
    return as_record(values, n_targets), start + kept.start, absent if zero else None


def _with_held_values(x: Floats) -> Floats:
    newest = np.maximum.accumulate(np.isfinite(x) * np.arange(len(x))[:, None])
    earlier = np.take_along_axis(x, newest, axis=0)
    return np.where(x == HELD, np.where(earlier == HELD, np.nan, earlier), x)
