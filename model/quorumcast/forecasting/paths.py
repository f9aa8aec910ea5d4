"""Sample paths that move together across steps, targets and series.

Each step keeps its own distribution, and a Gaussian copula joins them. A step's normal score is a
lasting part, with the share s of its variance, plus noise. The lasting part keeps φ of itself from
step to step, so steps k apart have the correlation s·φᵏ, and s·φ is the `persistence` that the
calibration measured. The scores are drawn in the innovations form of this model (the Kalman
filter), which takes one shock for each step.

A series' shocks are its own recent residuals times random weights that all series share, one for
each past time (the Gaussian multiplier bootstrap). Any two series' shocks are then correlated as
their residuals were, yet no series needs another, and nothing is stored.
"""

import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.committee.distribution import Distribution
from quorumcast.forecasting.residuals import SLOTS
from quorumcast.forecasting.subjects import Subject

POOL = 1_000  # Shocks are drawn so many at a time, and each step takes them in another order.
# The lasting part of an error keeps at least this share of itself from one step to the next.
LEAST_MEMORY = 0.9


def sample_paths(
    distribution: Distribution, subjects: Sequence[Subject], rings: Floats, count: int
) -> Floats:
    """Draw paths (n_series, count, n_steps, n_targets). More paths begin with the same ones.

    rings: the subjects' `residual_rings`
    """
    n_series, n_steps, n_targets, _ = distribution.table.shape
    # A plant has no level of its own that could be misjudged: its errors fade as its states do.
    least = 0 if subjects[0].layout.roles.controls else LEAST_MEMORY
    persistence = distribution.persistence.mean(axis=1)[..., None]
    memory = np.where(persistence > 0, np.maximum(persistence, least), persistence)
    share = np.divide(persistence, memory, out=np.zeros(memory.shape), where=memory != 0)
    scores, seed = np.empty((n_series, n_steps, n_targets, count)), subjects[0].options.seed
    for pool, first in enumerate(range(0, count, POOL)):
        shocks = _shocks(subjects, rings, distribution.coupling, pool)
        rng, own = np.random.default_rng([seed, pool]), scores[..., first : first + POOL]
        # The mean and the variance of the lasting part, given the steps so far.
        expected, variance = np.zeros(own[:, 0].shape), share
        for step in range(n_steps):
            shock = shocks.take(rng.permutation(POOL)[: own.shape[3]], axis=2)
            spread = np.sqrt(variance + 1 - share + TINY)
            own[:, step] = expected + spread * shock
            expected = memory * (expected + variance / spread * shock)
            variance = memory**2 * (variance - (variance / spread) ** 2 - share) + share
            variance = variance.clip(0)
    return distribution.at(scores)


def _shocks(subjects: Sequence[Subject], rings: Floats, coupling: Floats, pool: int) -> Floats:
    """(n_series, n_targets, POOL), with a mean of exactly zero and a variance of one."""
    seed, shape = subjects[0].options.seed, (coupling.shape[1], POOL // 2)
    keys = (zlib.crc32(each.series.key.encode()) for each in subjects)
    draws = np.array(
        [np.random.default_rng([seed, pool, 2, key]).standard_normal(shape) for key in keys]
    )
    draws[:, 0] *= np.sqrt(1 - np.vecdot(rings, rings))[:, None]
    draws[:, 0] += rings @ _multipliers(seed, pool)
    draws /= np.sqrt(np.mean(draws**2, axis=2, keepdims=True))
    draws = np.linalg.cholesky(coupling) @ draws
    return np.concatenate([draws, -draws], axis=2)


@lru_cache(maxsize=4)
def _multipliers(seed: int, pool: int) -> Floats:
    """(SLOTS, POOL / 2). The rows are made orthogonal, so that they add no correlation."""
    draws = np.random.default_rng([seed, pool, 1]).standard_normal((POOL // 2, SLOTS))
    return np.asarray(np.linalg.qr(draws).Q.mT * np.sqrt(POOL // 2))
