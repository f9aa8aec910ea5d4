"""How many steps ahead forecasts can be relied on (report 3.3.3)."""

import numpy as np

from quorumcast.basics.arrays import Floats, as_single
from quorumcast.committee.diagnostics import Decision

# A step is reliable while its error leaves less than this share of the variance unexplained. The
# papers give no figure; this one finds their four steps on the sunspots of 1700 to 1920.
RELIABLE = 0.8
CONFIDENCE = 1.96  # two-sided 95%


def reliable_horizon(errors: Floats, stage: str) -> Decision:
    """Find the number of reliable steps, from the `errors` of `HeldOutSet.error_by_step`.

    Up to there, the upper confidence limit of the forecasters' mean error stays reliable.
    """
    squares = errors.mean(axis=3)
    mean = squares.mean(axis=1)
    margin = CONFIDENCE * squares.std(axis=1) / np.sqrt(max(squares.shape[1] - 1, 1))
    horizon = (mean + margin < RELIABLE).cumprod(axis=1).sum(axis=1)
    figures = {"horizon": horizon, "error": as_single(mean), "margin": as_single(margin)}
    return Decision(stage, {"limit": RELIABLE}, figures)
