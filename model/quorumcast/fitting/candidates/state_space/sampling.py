"""Targets from a slow analyser, which gives a sample only once in several rows.

A log shows the rows in between as gaps, or repeats the last sample in them. A repeated sample is
no measurement: a fit would take its age for dead time and its steps for noise.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.records import Record
from quorumcast.fitting.spec import FitSpec

MIN_CHANGES = 20  # With fewer changes than this, even spacing may be chance.
TIMING_ERROR = 0.1  # An analyser's cycle varies by up to this share of its period.
# This share of the changes must come a whole number of periods after the one before. A coarse
# sensor repeats values too, but changes whenever the plant does.
MIN_PUNCTUAL = 0.85
ONE_PERIOD = 1.5  # An interval under this many times the shortest is one period, and not two.


def without_held_samples(records: Sequence[Record], spec: FitSpec) -> Sequence[Record]:
    """Put gaps in a plant's records where a target only repeats its analyser's last sample."""
    given = dict(spec.sample_every)
    if not (spec.roles.controls or given):
        return records
    targets = [record.y.copy() for record in records]
    for index, name in enumerate(spec.roles.targets):
        columns = [own[:, index] for own in targets]
        period = given.get(name) or _held_period(columns)
        for column in columns if period > 1 else ():
            column[~_is_sample(column, period)] = np.nan
    return [replace(record, y=y) for record, y in zip(records, targets, strict=True)]


def usual_period(observed: Bools) -> int:
    """Return the usual number of rows from one value of a column to the next."""
    intervals = np.diff(np.flatnonzero(observed))
    return int(np.median(intervals)) if len(intervals) else 1


def _changes(column: Floats) -> Ints:
    """The rows whose value is not that of the row before."""
    return np.flatnonzero(~np.isnan(column) & (column != np.append(np.nan, column[:-1])))


def _held_period(columns: Sequence[Floats]) -> int:
    """The period at which a target changes in all its records, or 1 if there is none."""
    intervals = np.concatenate([np.diff(_changes(column)[1:]) for column in columns])
    if len(intervals) < MIN_CHANGES:
        return 1
    shortest = np.quantile(intervals, 1 - MIN_PUNCTUAL, method="lower")
    period = float(intervals[intervals < ONE_PERIOD * shortest].mean())
    errors = np.abs(intervals - period * np.maximum(np.round(intervals / period), 1))
    punctual = errors <= max(TIMING_ERROR * period, 0.5)
    return round(period) if punctual.mean() >= MIN_PUNCTUAL else 1


def _is_sample(column: Floats, period: int) -> Bools:
    """The changes, and the rows in which a sample was due and happened to be the same."""
    changes, rows = _changes(column), np.arange(len(column))
    edges = np.concatenate([[0], changes, [len(column) + period]])
    latest = np.searchsorted(edges, rows, side="right") - 1
    age, until_next = rows - edges[latest], edges[latest + 1] - rows
    # A log may begin in mid-cycle, so the age of its first value is not known.
    repeated = (age % period == 0) & (2 * until_next > period) & (edges[latest] > 0)
    return np.asarray(repeated | ((age == 0) & (rows > 0)))
