"""Fitting as of an earlier time, so that nothing later leaks in through another series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.progress import Progress
from quorumcast.data.series import Series
from quorumcast.fitting.batch import Outcomes, fit_batch
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared, last_time, times_of
from quorumcast.options.header import Header


def cut_together(past: Sequence[Series], horizon: int) -> list[Series]:
    """Cut series that each end at their own cutoff again, at one common time.

    That is the earliest cutoff within a horizon of the middle one, so that one series that ended
    long ago does not take the others' rows away.
    """
    timed = sorted(
        (end, at) for at, each in enumerate(past) if (end := last_time(each)) is not None
    )
    if not timed or timed[0][0] == timed[-1][0]:
        return list(past)
    middle = past[timed[len(timed) // 2][1]]
    (earliest,) = times_of(middle, np.array([middle.length - 1 - horizon]))
    time = next(end for end, _ in timed if end >= earliest)
    kept = (np.count_nonzero(times_of(each, np.arange(each.length)) <= time) for each in past)
    return [each.until(int(rows)) for each, rows in zip(past, kept, strict=True) if rows]


def fit_in_the_past(
    past: Sequence[Series], header: Header, progress: Progress | None, shared: Shared | None
) -> Outcomes:
    """Like `fit_batch`, without `shared` where that has learned from rows after a series' end."""
    outcomes = fit_batch(past, header, progress, shared)
    if shared is None or (seen := shared.seen_until) is None:
        return outcomes
    return [
        replace(each, shared=None)
        if isinstance(each, FittedSeries) and (last_time(each.series) or 0) < seen
        else each
        for each in outcomes
    ]
