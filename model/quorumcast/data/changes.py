"""What can happen to a trained model's rows, as values that hold only what changed.

A change is told in times, not in row numbers, so it applies to any copy of a series that has the
same time step, wherever that copy starts and ends. Applying one twice is applying it once.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.data.grid import MAX_ABSENT_STEPS
from quorumcast.data.series import Series
from quorumcast.data.time.calendar import Calendar, Times
from quorumcast.records import Record


@dataclass(frozen=True)
class Addition:
    """New and corrected rows, as a short series for each key. NaN leaves a value as it is.

    absent_is_zero: whether the targets are zero in the new steps for which there is no row.
    """

    patches: Mapping[str, Series]
    absent_is_zero: bool = False

    @property
    def keys(self) -> Collection[str]:
        return self.patches.keys()

    def apply(self, key: str, series: Series | None) -> Series | None:
        patch = self.patches[key]
        merged = patch if series is None else overlay(series, patch)
        if self.absent_is_zero and merged is not series:
            return _with_zeros(
                merged, 0 if series is None else series.start + series.length - merged.start
            )
        return merged


@dataclass(frozen=True)
class Removal:
    """The rows of some series from one time to another, both included. None is an open end."""

    keys: frozenset[str]
    first: Times | None
    last: Times | None

    def apply(self, key: str, series: Series | None) -> Series | None:
        """A series that would be left without a target stays as it is."""
        return series and (self.rest_of(series) or series)

    def rest_of(self, series: Series) -> Series | None:
        """Rows in the middle become missing, and those at an end go. None if no target is left."""
        if not (span := self.span_in(series)):
            return series
        record = series.records[-1]
        y, x = record.y.copy(), record.x.copy()
        y[span.start : span.stop] = x[span.start : span.stop] = np.nan
        if np.isnan(y).all():
            return None
        filled = np.flatnonzero(~np.isnan(np.hstack([y, x])).all(axis=1))
        first = int(filled[0]) if span.start == 0 else 0
        end = int(filled[-1]) + 1 if span.stop == series.length else series.length
        records = (*series.records[:-1], Record(y[first:end], x[first:end]))
        return replace(series, records=records, start=series.start + first)

    def span_in(self, series: Series) -> range:
        """The numbers of the rows that go."""
        calendar, bounds = series.calendar, filter(None, (self.first, self.last))
        if calendar is None or any(bound.dated != calendar.dated for bound in bounds):
            return range(0)
        first, end = 0, series.length
        if self.first:
            between_steps = bool(calendar.locate(self.first)[1][0])
            first = int(calendar.floor(self.first)[0]) + between_steps - series.start
        if self.last:
            end = int(calendar.floor(self.last)[0]) + 1 - series.start
        return range(max(first, 0), min(end, series.length))


@dataclass(frozen=True)
class Retirement:
    """Series that leave the model."""

    keys: frozenset[str]

    def apply(self, key: str, series: Series | None) -> Series | None:
        return None


Change = Addition | Removal | Retirement


def overlay(series: Series, patch: Series) -> Series:
    """`series` with the rows of `patch`. Unchanged if those are not on its steps."""
    if (placed := place_on(patch, series.calendar)) is None:
        return series
    calendar, offset = placed[0], placed[1] - series.start
    old, new = series.records[-1], patch.records[-1]
    if not -len(new.y) - MAX_ABSENT_STEPS <= offset <= len(old.y) + MAX_ABSENT_STEPS:
        return series
    record = Record(_laid_over(old.y, new.y, offset), _laid_over(old.x, new.x, offset))
    records, start = (*series.records[:-1], record), series.start + min(offset, 0)
    labels = tuple(sorted({*series.new_labels, *patch.new_labels}))
    return Series(series.id, records, calendar, start, series.experiment, series.static, labels)


def _with_zeros(series: Series, first: int) -> Series:
    record = series.records[-1]
    empty = np.isnan(np.hstack([record.y[first:], record.x[first:]])).all(axis=1)
    filled = Record(record.y.copy(), record.x)
    filled.y[first:][empty] = 0
    return replace(series, records=(*series.records[:-1], filled))


def place_on(patch: Series, calendar: Calendar | None) -> tuple[Calendar | None, int] | None:
    """`calendar` as the patch leaves it after any clock change, and the patch's first tick."""
    own = patch.calendar
    if own is calendar or own == calendar:
        return calendar, patch.start
    if own is None or calendar is None or own.frequency != calendar.frequency:
        return None
    offsets = (
        None if own.offset is None or (own.zone and own.by_wall_clock) else np.array([own.offset])
    )
    first = Times(own.times_at(np.array([patch.start])), own.dated, offsets, own.zone)
    ticks, off = calendar.locate(first)
    return None if off[0] else (calendar.in_zone_of(first), int(ticks[0]))


def _laid_over(old: Floats, new: Floats, offset: int) -> Floats:
    if offset == len(old):
        return np.concatenate([old, new])
    shift = max(-offset, 0)
    merged = np.full((shift + max(len(old), offset + len(new)), old.shape[1]), np.nan)
    merged[shift : shift + len(old)] = old
    np.copyto(merged[shift + offset : shift + offset + len(new)], new, where=~np.isnan(new))
    return merged


def fold(additions: Iterable[Addition]) -> Addition:
    """One addition with the effect of several in turn, all made to the same series."""
    patches: dict[str, Series] = {}
    for addition in additions:
        for key, patch in addition.patches.items():
            patches[key] = overlay(patches[key], patch) if key in patches else patch
    return Addition(patches)
