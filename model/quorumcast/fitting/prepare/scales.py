"""Whether a target suits a square root or a logarithm."""

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.transforms import Transform


def curved_scales(target: Floats, season: int) -> tuple[Transform, ...]:
    """The square root and the logarithm, if the level of a non-negative target varies enough.

    Otherwise they are nearly linear over the data, and would only make the forecast depend on
    where the units put zero.
    """
    lowest, mean = float(target.min()), float(target.mean())
    if lowest < 0 or np.count_nonzero(target) < 0.8 * len(target):
        return ()
    width = max(season, 3)
    sums = target.cumsum()
    level = (sums[width:] - sums[:-width]) / width
    if not len(level) or level.max() < (1.15 if season > 1 else 1.6) * level.min():
        return ()
    return Transform("sqrt", mean / 50), Transform("log", max(lowest, mean / 10) / 2)
