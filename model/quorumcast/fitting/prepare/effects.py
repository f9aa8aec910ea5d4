"""What each input adds to the target in its own row."""

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats, mean_and_variance
from quorumcast.fitting.prepare.periods import less_phase_means

LEAST_RIDGE = 1e-6  # so that collinear inputs can be regressed on
ROWS_PER_INPUT = 2  # of prior evidence that it has no effect, where the inputs explain nothing
# An input that moves by less than this share of its level, as a price does by a cent, seldom acts.
# It needs more evidence, but at most so many times as much.
SLIGHT_MOVE, MOST_EVIDENCE = 0.01, 100


def input_effects(
    levels: Floats, drivers: Floats, usable: Bools, seasons: tuple[int, ...]
) -> tuple[Floats, Floats]:
    """Ridge regression on the changes that a line and the seasons do not explain.

    levels: (n_series, n_versions, n_rows), of the target. drivers: (n_series, n_regressors, n_rows)
    usable: (n_series, n_rows − 1), the changes to learn from

    Returns the effects (n_series, n_versions, n_regressors), and what they leave of the changes.
    """
    versions, known = levels.shape[1], drivers.shape[1]
    varies = (np.diff(drivers) * usable[:, None]).any(axis=2)
    mean, variance = mean_and_variance(drivers[:, :, 1:], usable[:, None])
    spread = np.sqrt(np.clip((SLIGHT_MOVE * mean) ** 2, variance, MOST_EVIDENCE * variance))
    per_unit = varies / np.where(spread > 0, spread, 1)
    changes = np.diff(np.concatenate([levels, drivers * per_unit[:, :, None]], axis=1))
    for season in (1, *seasons):
        changes = less_phase_means(changes, usable, season)
    targets, inputs = changes[:, :versions], changes[:, versions:]
    gram, moments = inputs @ inputs.mT, targets @ inputs.mT
    left = targets - np.linalg.solve(gram + LEAST_RIDGE * np.eye(known), moments.mT).mT @ inputs
    unexplained = np.vecdot(left, left) / (np.vecdot(targets, targets) + TINY)
    ridge = LEAST_RIDGE + ROWS_PER_INPUT * known * unexplained[:, :, None, None]
    slopes = np.linalg.solve(gram[:, None] + ridge * np.eye(known), moments[..., None])
    return slopes[..., 0] * per_unit[:, None], left
