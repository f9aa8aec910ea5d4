"""The part of a forecast that rises and falls with each season.

The forecast is run on for a whole cycle. A season's effect is what a centred mean over its length
removes, the shortest season first.
"""

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.forecasting.fitted import FittedSeries

SAME_CYCLE = 0.02  # Lengths within this share of each other are one cycle, as 364 and 365 days are.


def seasons_of(fitted: FittedSeries) -> tuple[int, ...]:
    """The seasons that the series' forecasters carry on, short of any long cycle."""
    if (shared := fitted.shared) is None:
        return fitted.batch.seasons
    longest = (1 - SAME_CYCLE) * (shared.period or np.inf)
    return tuple(
        sorted({own for own in (*fitted.batch.seasons, shared.season) if 1 < own < longest})
    )


def centred_mean(values: Floats, length: int) -> Floats:
    """A centred moving average along the second axis, extended at its ends by straight lines."""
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
    """Each season's effect in `path`, by its length: (n_series, n_steps, n_targets)."""
    effects = {}
    for season in seasons:
        smooth = centred_mean(path, season)
        effects[season], path = path - smooth, smooth
    return effects
