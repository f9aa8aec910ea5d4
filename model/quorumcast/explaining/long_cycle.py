"""The effect of a cycle that is too long to run a forecast through, such as the year of daily rows.

It is read from the history as the forecasters get it: with shocks hidden and steps moved, and here
also without closed rows, holidays and the inputs' effects. A profile is claimed only as far as the
past cycles agree on it, so that noise and a wandering level make no season.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.committee.transforms import RAW, Transform
from quorumcast.explaining.seasons import centred_mean
from quorumcast.forecasters.context import Context
from quorumcast.forecasting.outlooks import contexts
from quorumcast.forecasting.subjects import Subject

MAX_CYCLES = 4  # So many of the newest cycles are read.
# What is briefer than this share of the cycle is noise: two weeks of a year.
SMOOTHING_SHARE = 1 / 26
# The correlation between cycles counts for nothing up to `MIN_Z` standard errors, and in full from
# `FULL_Z`.
MIN_Z, FULL_Z = 2.0, 3.0
_MAX_CORRELATION = 1 - 1e-9  # Fisher's z is infinite at 1.


def long_effects(
    subjects: Sequence[Subject], futures: Floats, level: Floats, period: float, season: int
) -> Floats:
    """The part of the forecasts' `level` that is due to the cycle: (n_series, n_steps)."""
    effects = np.zeros(level.shape)
    fitted, series = [each.fitted for each in subjects], [each.series for each in subjects]
    for places, context in contexts(fitted, series, futures):
        if isinstance(context, Context):
            histories = _plain_histories(context, round(MAX_CYCLES * period))
            for place, (history, scale) in zip(places, histories, strict=True):
                profile = profile_ahead(history, level.shape[1], period, season)
                own = level[place, None]
                effects[place] = (own - scale.undo(scale.apply(own) - profile))[0]
    return effects


def _plain_histories(context: Context, rows: int) -> Iterator[tuple[Floats, Transform]]:
    """Each series' newest ordinary rows, NaN elsewhere, on a scale on which effects add."""
    panel, cleaned = context.panel(rows), context.start.cleaned
    y = np.where(panel.closed | (panel.dates.holiday[panel.date] > 0), np.nan, panel.y)
    for index, (first, end) in enumerate(zip(panel.starts, panel.ends, strict=False)):
        if cleaned is None:
            yield y[first:end], RAW
        else:
            cleaner = cleaned.cleaner.take(np.array([index]))
            driven = cleaner.driven(panel.x[None, first:end, : len(cleaner.categories)])
            yield (cleaner.scale.apply(y[None, first:end]) - driven)[0], cleaner.scale


def profile_ahead(history: Floats, n_steps: int, period: float, season: int) -> Floats:
    """The cycle's departure from the trend in the steps after `history`, which may hold NaN.

    It is zero without two cycles. season: the rows of a shorter cycle, which is averaged out.
    """
    seen, length = np.flatnonzero(~np.isnan(history)), round(period)
    if len(seen) < length or len(history) - seen[0] < (2 - SMOOTHING_SHARE) * length:
        return np.zeros(n_steps)
    rows = np.arange(seen[0], len(history))
    phases = seen % season
    short = np.bincount(phases, history[seen]) / np.maximum(np.bincount(phases), 1)
    filled = np.interp(rows, seen, history[seen] - short[phases])
    smooth = uniform_filter1d(filled, season * max(round(SMOOTHING_SHARE * period / season), 1))
    cycle = smooth - centred_mean(filled[None, :, None], length)[0, :, 0]
    cycles_back = np.arange(1, len(rows) // length + 2)[:, None]
    then = len(rows) + np.rint(np.arange(n_steps) % period - cycles_back * period).astype(np.int64)
    profile = np.average(cycle.take(then, mode="clip"), axis=0, weights=then >= 0)
    return np.asarray(profile * _credibility(cycle, length))


def _credibility(cycle: Floats, length: int) -> float:
    """The share of the cycles' mean that is a true profile, judged by their correlation.

    Its standard error allows for autocorrelation, by Bartlett's formula.
    """
    cycle = cycle - cycle.mean()
    early, late = cycle[:-length], cycle[length:]
    agreement = early @ late / np.sqrt((early @ early) * (late @ late) + TINY)
    if agreement <= 0:
        return 0.0
    # What differs between cycles is noise, and its autocorrelation says how many rows count as one.
    noise = late - early - (late - early).mean()
    autocorrelation = np.correlate(noise, noise, "full") / (noise @ noise + TINY)
    independent = len(noise) / max(autocorrelation @ autocorrelation, 1)
    score = np.arctanh(min(agreement, _MAX_CORRELATION)) * np.sqrt(independent)
    n_cycles = len(cycle) / length
    share = n_cycles * agreement / (1 + (n_cycles - 1) * agreement)
    return float(share * np.interp(score, (MIN_Z, FULL_Z), (0, 1)))
