"""The part of a forecast that rises and falls with each season.

The forecast is run on for a whole cycle. A season's effect is what a centred mean over its length
removes, the shortest season first. The long cycle of shared networks, such as the year of daily
rows, lies beyond their reach: its effect is that of the same dates in the history's earlier turns.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from quorumcast.arrays import Floats
from quorumcast.data.series import Series
from quorumcast.forecasting.fitted import FittedSeries

SAME_CYCLE = 0.02  # lengths as near as 364 and 365 days
SHARPEST = 1 / 26  # of a long cycle: what is briefer than two weeks of a year is taken for noise


def seasons_of(fitted: FittedSeries) -> tuple[int, ...]:
    """Those that its forecasters carry on."""
    return tuple(
        sorted({*fitted.batch.seasons, fitted.shared.season if fitted.shared else 1} - {1})
    )


def long_cycle_of(fitted: FittedSeries) -> float | None:
    """That of its shared forecasters, unless its local ensemble carries it on."""
    period = fitted.shared.period if fitted.shared else None
    longest = max(seasons_of(fitted), default=1)
    return period if period and period > (1 + SAME_CYCLE) * longest else None


def centred_mean(values: Floats, length: int) -> Floats:
    """Along the second axis, which must be longer. At its ends, a straight line goes on."""
    sums = np.cumsum(np.insert(values, 0, 0, axis=1), axis=1)
    means = (sums[:, length:] - sums[:, :-length]) / length
    places = np.arange(values.shape[1]) - (length - 1) / 2
    inside = places.clip(0, means.shape[1] - 1)
    below = np.minimum(inside.astype(np.int64), means.shape[1] - 2)
    between = means[:, below] + (inside - below)[:, None] * (means[:, below + 1] - means[:, below])
    reach = min(length, means.shape[1] - 1)
    first, last = means[:, [reach]] - means[:, :1], means[:, -1:] - means[:, [-1 - reach]]
    beyond = (places - inside)[:, None] / reach
    return np.asarray(between + beyond * np.where(beyond < 0, first, last))


def seasonal_effects(path: Floats, seasons: tuple[int, ...]) -> dict[int, Floats]:
    """By season, shaped like `path` (n_series, n_steps, n_targets)."""
    effects = {}
    for season in seasons:
        smooth = centred_mean(path, season)
        effects[season], path = path - smooth, smooth
    return effects


def plain_history(series: Series, n_inputs: int, season: int) -> Floats:
    """The target without its zeros, less what its inputs seem to have added."""
    record = series.records[-1]
    y, columns = (
        np.where(record.y[:, 0] == 0, np.nan, record.y[:, 0]),
        np.nan_to_num(record.x[:, :n_inputs]),
    )
    changes, causes = y[season:] - y[:-season], columns[season:] - columns[:-season]
    seen = ~np.isnan(changes)
    return np.asarray(y - columns @ np.linalg.lstsq(causes[seen], changes[seen])[0])


def long_effect(history: Floats, level: Floats, period: float, season: int) -> Floats:
    """What of `level` (n_steps,) is due to the time of the cycle. Zero without two whole turns."""
    seen, length = np.flatnonzero(~np.isnan(history)), round(period)
    if len(seen) < length or len(history) - seen[0] < 2 * length:
        return np.zeros(len(level))
    filled = np.interp(np.arange(seen[0], len(history)), seen, history[seen])
    trend = centred_mean(filled[None, :, None], length)[0, :, 0]
    near = uniform_filter1d(filled, season * max(round(SHARPEST * period / season), 1))
    turns = np.arange(1, len(filled) // length + 1)[:, None]
    then = len(filled) + np.rint(np.arange(len(level)) % period - turns * period).astype(np.int64)
    high, usual = (each.take(then, mode="clip").mean(axis=0) for each in (near, trend))
    # Where the series is positive the cycle grows with it, but by no more than twice.
    positive = (high > 0) & (level > 0)
    growth = np.divide(level, high, out=np.ones(len(level)), where=positive).clip(max=2)
    return np.asarray((high - usual) * growth)
