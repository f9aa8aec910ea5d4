"""The shape of the errors, once they are measured in their steps' widths."""

import numpy as np
from scipy import special

from quorumcast.basics.arrays import Bools, Floats, Ints, as_single
from quorumcast.committee.distribution import MIDDLE, SCORES

PROBABILITIES = special.ndtr(SCORES)
TAILS = np.minimum(PROBABILITIES, 1 - PROBABILITIES)
# Student's t with five degrees of freedom, for errors whose mean absolute value is about one.
PRIOR_SHAPE = 1.1 * special.stdtrit(5, PROBABILITIES)
SHAPE_PRIOR_WEIGHT = 3  # errors beyond a quantile, for it to count as much as the prior
CLEAR_BIAS = 4  # a sign test's z², from which the errors' median is believed
WILDEST = 3  # widths that an error is held to, so that one forecast does not decide a correlation
RIDGE = 1e-6  # keeps correlations below one


def fit_noise(scaled: Floats, usable: Bools, count: Floats) -> tuple[Floats, Floats]:
    """The median of errors in widths, if clearly not zero, and their quantiles about it.

    Those are empirical where enough errors lie beyond them, and the prior's elsewhere.
    """
    found, errors = _empirical_quantiles(scaled, usable)
    origins, count = np.maximum(usable.any(axis=2).sum(axis=1), 1), count[:, None]
    signs = np.sign(scaled).sum(axis=2)
    clarity = signs.sum(axis=1) ** 2 / ((signs**2).sum(axis=1) + RIDGE) * count / origins
    # A bias may be chance, and the noise still lean one way: then its mean is taken to be zero.
    lean = found[..., MIDDLE] - np.clip(scaled, -WILDEST, WILDEST).sum(axis=(1, 2)) / (
        errors + RIDGE
    )
    lean *= _believed(lean**2 * np.sqrt(origins * count))
    median = (lean + (found[..., MIDDLE] - lean) * _believed(clarity)) * (errors > 1)
    beyond = (np.sqrt(origins * count) * (errors > 1))[..., None] * TAILS
    departure = found - found[..., MIDDLE, None] - PRIOR_SHAPE
    shape = PRIOR_SHAPE + departure * beyond / (beyond + SHAPE_PRIOR_WEIGHT)
    # Outwards from the median, so that making it monotone can only widen it.
    shape[..., MIDDLE] = 0
    np.maximum.accumulate(shape[..., MIDDLE:], axis=2, out=shape[..., MIDDLE:])
    np.minimum.accumulate(shape[..., MIDDLE::-1], axis=2, out=shape[..., MIDDLE::-1])
    return median, as_single(shape)


def _believed(squared_score: Floats) -> Floats:
    return np.asarray(1 - (CLEAR_BIAS / np.maximum(squared_score, CLEAR_BIAS)) ** 2)


def _empirical_quantiles(scaled: Floats, usable: Bools) -> tuple[Floats, Ints]:
    """(n_series, n_targets, n_scores), and the number of errors that they rest on."""
    flat = np.where(usable, scaled, np.inf).reshape(len(scaled), -1, scaled.shape[3]).mT
    ordered, count = np.sort(flat, axis=2), usable.sum(axis=(1, 2))
    ordered[count == 0] = 0
    last = np.maximum(count - 1, 0)[..., None]
    places = np.clip(PROBABILITIES * count[..., None] - 0.5, 0, last)
    below = places.astype(np.int64)
    low, high = (
        np.take_along_axis(ordered, np.minimum(at, last), axis=2) for at in (below, below + 1)
    )
    return low + (places - below) * (high - low), count


def correlations(scaled: Floats) -> tuple[Floats, Floats]:
    """The correlations of each step's error with the one before, and between the targets."""
    held = np.clip(scaled, -WILDEST, WILDEST)
    power = (held * held).sum(axis=1) + RIDGE
    products = (held[:, :, 1:] * held[:, :, :-1]).sum(axis=1)
    persistence = products / np.sqrt(power[:, 1:] * power[:, :-1])
    rows = held.reshape(len(held), -1, held.shape[3])
    moments = rows.mT @ rows + RIDGE * rows.shape[1] * np.eye(held.shape[3])
    norms = np.sqrt(moments.diagonal(axis1=1, axis2=2))
    return as_single(persistence), moments / (norms[:, :, None] * norms[:, None])
