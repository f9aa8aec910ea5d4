"""Taking rows and series out of a trained model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import Ints
from quorumcast.data.changes import Change, ChangeSummary, PlannedChange, outermost
from quorumcast.data.columns import Layout
from quorumcast.data.labels import Ids, id_list
from quorumcast.data.patches import OPEN, Patch, patched
from quorumcast.data.series import Series, look_up
from quorumcast.data.steps import CalendarStep
from quorumcast.data.table import as_table
from quorumcast.data.table_end import end_of
from quorumcast.data.time.calendar import Times
from quorumcast.data.time.zones import localised
from quorumcast.data.times import read_times
from quorumcast.errors import InvalidData, InvalidOption, Unsupported


@dataclass(frozen=True)
class TimeRange:
    """The times from `first` to `last`, both included. None is an open end."""

    first: Times | None
    last: Times | None

    @property
    def bounds(self) -> list[Times]:
        """The ends that are not open."""
        return list(filter(None, (self.first, self.last)))

    def removal_from(self, series: Series, absent_is_zero: bool) -> Patch:
        """The patch that removes these times from a series that has times of their kind."""
        calendar = series.calendar
        assert calendar is not None
        first, end = -OPEN, OPEN
        if self.first:
            between_steps = bool(calendar.locate(self.first)[1][0])
            first = int(calendar.floor(self.first)[0]) + between_steps
        if self.last:
            end = int(calendar.floor(self.last)[0]) + 1
        patch = Patch(series.id, calendar, removed=((first, end),) if first < end else ())
        return _among_zeros(patch, series) if absent_is_zero and first < end else patch


def _among_zeros(patch: Patch, series: Series) -> Patch:
    """Adapt a removal to a list of sales, where a step that loses its row counts as zero.

    That is right for the series' last rows. Those in the middle are to become missing, so they
    get empty rows. And a series that loses its start begins at the next step, sale or no sale.
    """
    first, end = (tick - series.start for tick in patch.removed[0])
    if not 0 < end < series.length:
        return patch
    record = series.records[-1]
    has_row = np.ones(series.length, bool) if series.absent is None else ~series.absent
    empty = np.full((end - max(first, 0), record.y.shape[1] + record.x.shape[1]), np.nan)
    if first <= 0 and not has_row[end]:
        empty[0, : record.y.shape[1]] = 0
        return patch._replace(ticks=np.array([series.start + end]), values=empty[:1])
    if first > 0 and (has_row[end:].any() or not has_row[first:end].any()):
        return patch._replace(ticks=series.start + np.arange(first, end), values=empty)
    return patch


def remove_rows(
    stored: Mapping[str, Series], layout: Layout, ids: Ids, start: object, end: object
) -> PlannedChange:
    """Check the removal of the rows from `start` to `end`, both included. One may be None."""
    if start is None and end is None:
        raise InvalidOption("give the first or the last time to remove, or retire the series")
    named, times = _named(stored, ids), TimeRange(read_time(start, layout), read_time(end, layout))
    sent, differing, steps, rows = dict[str, Patch](), dict[str, Patch](), list[CalendarStep](), 0
    for key, series in named.items():
        sent[key] = patch = _checked_removal(series, times, layout)
        if len(taken := _rows_taken(series, patch)) and series.calendar:
            differing[key] = patch
            steps += [
                CalendarStep(series.calendar, series.start + int(row)) for row in taken[[0, -1]]
            ]
            rows += len(taken)
    if times.bounds[0].local(0)[0] > times.bounds[-1].local(0)[0]:
        raise InvalidOption(f"the first time to remove, {start}, is after the last, {end}")
    first, last = [step.label for step in outermost(steps)] or (None, None)
    summary = ChangeSummary(
        kind="remove", series=len(differing), removed=rows, start=first, end=last
    )
    return PlannedChange(Change(differing), Change(sent), summary)


def _checked_removal(series: Series, times: TimeRange, layout: Layout) -> Patch:
    if series.calendar is None:
        raise Unsupported("the model was trained without times, so rows cannot be named")
    if any(bound.dated != series.calendar.dated for bound in times.bounds):
        example = series.calendar.labels(series.start, 1)[0]
        raise InvalidOption(f"write the times to remove as the series' own, such as {example}")
    patch = times.removal_from(series, layout.absent_is_zero)
    rest = patched(series, patch, len(layout.roles.targets), layout.absent_is_zero)
    if rest is None or end_of(rest) is None:
        raise InvalidOption(f"that would leave series {series.id!r} with no rows: retire it")
    return patch


def _rows_taken(series: Series, patch: Patch) -> Ints:
    """The numbers of the rows that go. Those in the middle count if they hold any value."""
    first, end = (tick - series.start for tick in (patch.removed or ((0, 0),))[0])
    rows, record = np.arange(max(first, 0), min(end, series.length)), series.records[-1]
    if first > 0 and end < series.length:
        return rows[~np.isnan(np.hstack([record.y[rows], record.x[rows]])).all(axis=1)]
    return rows[~series.absent[rows]] if first > 0 and series.absent is not None else rows


def retire_series(stored: Mapping[str, Series], ids: Ids) -> PlannedChange:
    """Check that these series can leave the model."""
    named = _named(stored, ids)
    if len(named) == len(stored):
        raise InvalidOption("that would retire every series: delete the model instead")
    change = Change({key: Patch(series.id, retired=True) for key, series in named.items()})
    summary = ChangeSummary(kind="retire", series=len(named), removed=len(named))
    return PlannedChange(change, change, summary)


def _named(stored: Mapping[str, Series], ids: Ids) -> dict[str, Series]:
    if ids is None or not (named := id_list(ids)):
        if len(stored) > 1:
            raise InvalidOption(f"there are {len(stored)} series: name some as `unique_id`")
        return dict(stored)
    return {each.key: each for each in (look_up(stored, unique_id) for unique_id in named)}


def read_time(given: object, layout: Layout) -> Times | None:
    """One time as a user writes it, in the model's zone unless it has an offset."""
    if given is None:
        return None
    try:
        times, unreadable = read_times(as_table({"time": [str(given)]}), ("time",), [])
    except InvalidData:
        unreadable = np.array([True])
    if unreadable is not None:
        raise InvalidOption(f"{str(given)[:40]!r} is not a time such as 2024-01-31, nor a number")
    if layout.zone and times.dated and times.offsets is None:
        return localised(layout.zone, times.values, np.zeros(1, np.int64))[0]
    return times
