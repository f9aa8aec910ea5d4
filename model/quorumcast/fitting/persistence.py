"""How long the blend's errors last from step to step, learned from the holdout.

A local ensemble measures the persistence of its own errors. Those of the blend may last less, as
when other forecasters know the holidays, or more.
"""

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats
from quorumcast.fitting.holdout import SCORED, Forecasts, Holdout
from quorumcast.forecasting.shared import MAX_PERSISTENCE_RATIO

WILDEST = 2.5  # One error counts for at most so many standard deviations.
PRIOR_PAIRS = 200  # The evidence counts by half with so many pairs of successive errors.
NEGLIGIBLE = 0.1  # This is added to both correlations, as the ratio of smaller ones is noise.
_MEDIAN, _LOW, _HIGH = np.searchsorted(SCORED, (0, -1.25, 1.25))


def persistence_ratio(holdout: Holdout, forecasts: Forecasts, weights: Floats) -> float:
    """The persistence of the blend's errors over that of the local ensembles', drawn to one."""
    counted = (forecasts.standing[0] > 0) & (holdout.weights > 0) & ~forecasts.rare[:, None]
    blend = _persistence(holdout.truth, forecasts.blend(weights), counted)
    local = _persistence(holdout.truth, forecasts.quantiles[0], counted)
    ratio = (max(blend, 0) + NEGLIGIBLE) / (max(local, 0) + NEGLIGIBLE)
    pairs = np.count_nonzero(counted[:, 1:] & counted[:, :-1])
    return float(min(ratio ** (pairs / (pairs + PRIOR_PAIRS)), MAX_PERSISTENCE_RATIO))


def _persistence(truth: Floats, quantiles: Floats, counted: Bools) -> float:
    """The correlation of successive errors, each in units of its forecast's spread."""
    spread = (quantiles[..., _HIGH] - quantiles[..., _LOW]) / (SCORED[_HIGH] - SCORED[_LOW])
    counted = counted & (spread > 0)
    errors = truth - quantiles[..., _MEDIAN]
    scores = np.divide(errors, spread, np.zeros(errors.shape), where=counted).clip(
        -WILDEST, WILDEST
    )
    both = counted[:, 1:] & counted[:, :-1]
    early, late = scores[:, :-1][both], scores[:, 1:][both]
    return float(early @ late / np.sqrt((early @ early) * (late @ late) + TINY))
