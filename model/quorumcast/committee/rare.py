"""Rare demand as a distribution of its own: the chance of a sale, and the sizes of past sales.

The members forecast the first, through a history in which every sale has the mean size.
"""

import numpy as np
from scipy import special

from quorumcast.basics.arrays import TINY, Bools, Floats, mean_and_variance
from quorumcast.committee.batch import pick

SALES = 30  # the newest, whose sizes are those to come
LEAST_SHARE = 0.1  # of the history's own rate: members may forecast no sale, but one can come
# Of the sales as large as the largest so far, this share is larger still: by this much of it, each
# time that the chance falls by a factor of e.
RECORD_SHARE, RECORD_GROWTH = 0.25, 0.3


def rare_demand(history: Floats, present: Bools, point: Floats, scores: Floats) -> Floats:
    """The quantiles (n_series, n_steps, 1, n_scores) of a sale that may not happen.

    history, present: (n_series, n_rows). point: (n_series, n_steps), the members' mean.
    """
    sold = (history > 0) & present
    rate = sold.sum(axis=1, keepdims=True) / np.maximum(present.sum(axis=1, keepdims=True), 1)
    chance = point / (mean_and_variance(history, sold)[0][:, None] + TINY)
    chance = np.clip(chance, LEAST_SHARE * rate + TINY**0.5, 1)[:, :, None]
    recent = sold & (sold[:, ::-1].cumsum(axis=1)[:, ::-1] <= SALES)
    sizes, count = np.sort(history * recent, axis=1)[:, ::-1], recent.sum(axis=1)[:, None, None]
    # Each score stands for the probabilities within half a step of it, so that the mean is kept.
    half = (scores[1] - scores[0]) / 2
    above = special.ndtr(-scores - half)
    cell = special.ndtr(half - scores) - special.ndtr(-scores - half)
    share = np.clip((chance - above) / cell, 0, 1)
    larger = np.minimum(special.ndtr(-scores) / chance, 1)  # the share of sales that are
    rank = np.minimum((count * larger).astype(np.int64), np.maximum(count - 1, 0))
    record = np.maximum(np.log(RECORD_SHARE / (count + 1) / larger), 0)
    table: Floats = share * pick(sizes, rank) * (1 + RECORD_GROWTH * record)
    return table[:, :, None]
