"""Linear weights for the members, from their held-out errors (report 3.2).

Each rule reads the errors' second moments C (n_members, n_members), on `count` independent
forecasts, and returns weights that sum to one.
"""

from collections.abc import Callable

import daqp
import numpy as np

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.options import Combining

RIDGE = 1e-6  # This share of each member's own error is added to it, to keep C invertible.
OPEN = 1e30  # DAQP's infinity


def mean_weights(moments: Floats, count: float) -> Floats:
    """Give all members the same weight (equation 97)."""
    return np.full(len(moments), 1 / len(moments))


def convex_weights(moments: Floats, count: float) -> Floats:
    """Find the weights w ≥ 0 with the least wᵀCw (equations 108 to 110).

    If v ≥ 0 minimises vᵀCv − 2Σv, then v / Σv is the answer.
    """
    ones = np.ones(len(moments))
    solved = daqp.solve(_regular(moments), -ones, np.empty((0, len(ones))), OPEN * ones, 0 * ones)
    scaled = np.maximum(solved[0], 0)
    return np.asarray(scaled / scaled.sum(), dtype=np.float64)


def covariance_weights(moments: Floats, count: float) -> Floats:
    """Find the weights of either sign with the least wᵀCw (equation 115).

    The report's equation 113 writes errors where it means weights.
    """
    scaled = np.linalg.solve(_regular(moments), np.ones(len(moments)))
    return np.asarray(scaled / scaled.sum(), dtype=np.float64)


def evidence_weights(moments: Floats, count: float) -> Floats:
    """Weigh each member by its Gaussian likelihood of the held-out forecasts."""
    scores = -0.5 * count * np.log(_regular(moments).diagonal())
    odds = np.exp(scores - scores.max())
    return np.asarray(odds / odds.sum(), dtype=np.float64)


def _regular(moments: Floats) -> Floats:
    """Scale the moments, and make them invertible even when two members are the same."""
    scaled = moments / max(float(moments.diagonal().mean()), TINY)
    return scaled + np.diag(RIDGE * scaled.diagonal() + RIDGE**2)


RULES: dict[Combining, Callable[[Floats, float], Floats]] = {
    "mean": mean_weights,
    "convex": convex_weights,
    "covariance": covariance_weights,
    "evidence": evidence_weights,
    "network": convex_weights,  # which the combining network then corrects
}
