"""Whether a target suits a square root or a logarithm."""

import numpy as np

from quorumcast.basics.arrays import Bools
from quorumcast.committee.transforms import Transform
from quorumcast.fitting.prepare.training_batch import TrainingBatch

FEWEST_NONZERO = 0.8  # of the rows
SHORTEST_MEAN = 3  # rows, over which the level is taken
# The greatest level over the least, from which a curved scale is tried. A season's swing shows
# sooner whether effects multiply.
SEASONAL_GROWTH, GROWTH = 1.15, 1.6
# Each scale is linear below about this share of the mean, so that rows near zero are not magnified.
ROOT_UNIT, LOG_UNIT = 0.02, 0.05


def suits_curved_scales(batch: TrainingBatch, season: int) -> Bools:
    """For each series, whether its target is never negative and its level varies enough.

    Otherwise those scales are nearly linear over the data, and would only make the forecast depend
    on where the units put zero.
    """
    target, width = batch.values[:, :, 0] * batch.present, max(season, SHORTEST_MEAN)
    sums, whole = target.cumsum(axis=1), batch.present[:, :-width]
    level = sums[:, width:] - sums[:, :-width]
    highest = level.max(axis=1, where=whole, initial=0)
    lowest = level.min(axis=1, where=whole, initial=1e300)
    varies = highest >= (SEASONAL_GROWTH if season > 1 else GROWTH) * lowest
    positive = np.count_nonzero(target, axis=1) >= FEWEST_NONZERO * batch.lengths
    return np.asarray(varies & positive & (batch.ranges[:, 0, 0] >= 0))


def curved_scales(batch: TrainingBatch) -> tuple[Transform, Transform]:
    """The square root and the logarithm, for series that they suit."""
    mean, lowest = batch.moments[0][:, 0], batch.ranges[:, 0, 0]
    root, log = ROOT_UNIT * mean, np.maximum(lowest / 2, LOG_UNIT * mean)
    return Transform("sqrt", tuple(root.tolist())), Transform("log", tuple(log.tolist()))
