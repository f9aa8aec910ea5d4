"""Combining the rows that fall within one step, as `resample` says."""

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.data.rows import TableFacts


def run_starts(ticks: Ints) -> Ints:
    """Where each run of equal ticks starts."""
    return np.flatnonzero(np.concatenate([[True], ticks[1:] != ticks[:-1]]))


def resampled(values: Floats, starts: Ints, facts: TableFacts, how: str) -> Floats:
    """One row for each run of rows from one start to the next. Missing values are skipped.

    Only targets are summed. A price or a flag gets its mean, and a label its commonest.
    """
    if how == "last":
        return last_of_runs(values, starts)
    layout, present = facts.layout, ~np.isnan(values)
    counts = np.add.reduceat(present, starts, dtype=np.int64)
    combined: Floats = np.add.reduceat(np.where(present, values, 0.0), starts)
    for column, name in enumerate(facts.columns):
        if name in layout.labels_by_input:
            combined[:, column] = _commonest(values[:, column], starts)
        elif how == "mean" or not (name in layout.roles.targets or layout.sums_inputs):
            combined[:, column] /= np.maximum(counts[:, column], 1)
    return np.where(counts > 0, combined, np.nan)


def last_of_runs(values: Floats, starts: Ints) -> Floats:
    """In each run of rows, the last value of each column that is not missing."""
    rows = np.where(np.isnan(values), -1, np.arange(len(values))[:, None])
    newest = np.maximum.reduceat(rows, starts)
    return np.where(newest < 0, np.nan, np.take_along_axis(values, newest, axis=0))


def _commonest(codes: Floats, starts: Ints) -> Floats:
    """The commonest code of each run. Of those that are as common, the one that came last."""
    rows = np.arange(len(codes))
    runs = starts.searchsorted(rows, side="right") - 1
    distinct, numbers = np.unique(codes, return_inverse=True)
    _, pairs, counts = np.unique(
        runs * len(distinct) + numbers, return_inverse=True, return_counts=True
    )
    rank = np.where(np.isnan(codes), 0, counts[pairs]) * len(codes) + rows
    return np.asarray(codes[np.maximum.reduceat(rank, starts) % len(codes)])
