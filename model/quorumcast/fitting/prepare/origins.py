"""The rows of the training data that are forecast from, and the rows that follow them."""

import numpy as np

from quorumcast.basics.arrays import Bools, Ints
from quorumcast.committee.batch import pick

GOLDEN_RATIO = 0.618034
# If this share of the origins follows an observation, only those are used.
FEWEST_SETTLED = 0.25


def spread_origins(allowed: Bools, observed: Bools, most: int) -> tuple[Ints, Bools]:
    """For each series, `most` evenly spread rows, and which of them are real.

    Where there are fewer to choose from, the rest repeat the row before them.
    """
    usable = allowed & observed
    settled = usable & np.roll(observed, 1, axis=1)
    enough = settled.sum(axis=1) >= FEWEST_SETTLED * usable.sum(axis=1)
    usable = np.where(enough[:, None], settled, usable)
    count, strata = usable.sum(axis=1, keepdims=True), np.arange(most)
    # One from each stratum, by the golden ratio, so that no season's phase is favoured.
    spread = ((strata + strata * GOLDEN_RATIO % 1) * count / most).astype(np.int64)
    ranks = np.where(count > most, spread, np.minimum(strata, count - 1))
    real = np.diff(ranks, axis=1, prepend=-1) > 0
    return pick(np.argsort(~usable, axis=1, kind="stable"), ranks), real


def rows_ahead(age: Ints, observed: Bools, origins: Ints, steps: int) -> tuple[Ints, Bools]:
    """The row of each (series, origin, step), and which of its values may serve as truth."""
    rows = np.minimum(origins[:, :, None] + np.arange(steps), age.shape[1] - 1)
    inside = pick(age, rows) - pick(age, origins)[:, :, None] == np.arange(steps)
    return rows, pick(observed, rows) & inside[..., None]
