"""The recent surprises in each series' history, from which paths learn to move together.

The residuals are laid out by time on a ring of slots that is the same for all series. The dot
product of two series' rings is then the correlation of their residuals, although each ring is
made from one series alone.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy  # It loads `ndimage` at the first use, which a single series seldom makes.

from quorumcast.basics.arrays import TINY, Bools, Floats, mean_and_variance
from quorumcast.committee.history import Start
from quorumcast.data.series import Series
from quorumcast.data.time.calendar import Calendar, Times

SLOTS = 256  # So many of the newest rows are read, which gives a correlation to about 0.06.
WILDEST = 3.0  # One residual counts for at most so many standard deviations.
LEVEL_ROWS = 5  # The level that a row is measured from is the mean of at least so many rows.
LONGEST_LAG = SLOTS // 8  # It lies at most so far back, so that many rows have one.
CYCLES_FOR_PROFILE = 3  # A season's profile is removed if the history has so many cycles.
PRIOR_ROWS = 2  # A series counts as having so many more rows, in which it moved alone.
ROUNDING = 1e-9  # Residuals below this share of the values are no surprises.


def residual_rings(series: Sequence[Series], start: Start, horizon: int) -> Floats:
    """How far each row lay from the level of half a horizon before: (n_series, SLOTS).

    Each ring's length is just under one, and zero for a series without a cleaned history.
    """
    rings = np.zeros((len(series), SLOTS))
    if (cleaned := start.cleaned) is None:
        return rings
    levels = cleaned.cleaner.levels(cleaned.rows)[:, -SLOTS:]
    kept = (cleaned.kept & cleaned.rows.present)[:, -SLOTS:]
    least = ROUNDING * np.abs(levels * kept).max(axis=1, keepdims=True)
    levels = _without_profile(levels, kept, cleaned.cleaner.season)
    ends = np.array([_end_of(each) - start.skipped for each in series])
    slots = (ends[:, None] + np.arange(-levels.shape[1], 0)) % SLOTS
    before, known = _earlier_level(levels, kept, min(-(-horizon // 2), LONGEST_LAG))
    surprises = levels - before
    usable = kept & known
    mean, variance = mean_and_variance(surprises, usable)
    usable &= variance[:, None] > least**2
    scores = (surprises - mean[:, None]) * usable / np.sqrt(variance[:, None] + TINY)
    scores = scores.clip(-WILDEST, WILDEST)
    scores /= np.sqrt(np.vecdot(scores, scores) + PRIOR_ROWS)[:, None]
    np.put_along_axis(rings, slots, scores, axis=1)
    return rings


def _earlier_level(levels: Floats, kept: Bools, lag: int) -> tuple[Floats, Bools]:
    """The mean of the rows that end `lag` before each row, and whether any of them is kept."""
    last = (np.arange(levels.shape[1]) + 1 - lag).clip(0)
    sums = np.pad(np.cumsum([levels * kept, kept], axis=2), ((0, 0), (0, 0), (1, 0)))
    total, count = sums[..., last] - sums[..., (last - max(LEVEL_ROWS, lag)).clip(0)]
    return total / np.maximum(count, 1), count > 0


def _without_profile(levels: Floats, kept: Bools, season: int) -> Floats:
    """The levels less the mean departure of each phase of the season from the trend."""
    if season == 1:
        return levels
    near = scipy.ndimage.uniform_filter1d(np.array([levels * kept, kept]), season, mode="constant")
    departures = levels - near[0] / np.maximum(near[1], 0.5 / season)
    phases = np.arange(-levels.shape[1], 0)[:, None] % season == np.arange(min(season, SLOTS))
    counts = kept * 1.0 @ phases
    profile = (departures * kept) @ phases / np.maximum(counts, 1)
    return np.asarray(levels - (profile * (counts >= CYCLES_FOR_PROFILE)) @ phases.T)


def _end_of(series: Series) -> int:
    """The number of the step after its last row, which is the same for the same time."""
    if series.calendar is None:
        return 0  # Series without times are taken to end together.
    return _steps_to_origin(series.calendar) + series.start + series.length


@lru_cache(maxsize=256)
def _steps_to_origin(calendar: Calendar) -> int:
    """The calendar's own tick 0, counted from the time zero."""
    return -int(calendar.floor(Times(np.zeros(1, np.int64), calendar.dated))[0])
