"""A forecast as a distribution: its median, mean, quantiles and joint sample paths."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from quorumcast.committee.intervals import SCORES, Calibration
from quorumcast.committee.task import Floats
from quorumcast.notices import Notice

MASSES = np.exp(-0.5 * SCORES**2) / np.exp(-0.5 * SCORES**2).sum()


@dataclass(frozen=True)
class Distribution:
    """point (the panel's), median, scales: (n_steps, n_targets). bounds: (2, n_targets)."""

    point: Floats
    median: Floats
    scales: Floats
    calibration: Calibration
    bounds: Floats
    notices: tuple[Notice, ...]

    def quantiles(self, probabilities: tuple[float, ...]) -> Floats:
        """(n_probabilities, n_steps, n_targets); they never cross each other or the median."""
        return self._at(special.ndtri(np.array(probabilities))[:, None, None])

    def mean(self) -> Floats:
        if self.calibration.rare:  # the panel fits the mean, which a floor under the noise inflates
            return np.clip(self.point, self.bounds[0], self.bounds[1])
        departures = self._at(SCORES[:, None, None]) - self.median
        mean: Floats = self.median + (MASSES[:, None, None] * departures).sum(axis=0)
        return mean

    def paths(self, count: int, seed: int = 0) -> Floats:
        """(count, n_steps, n_targets): each step's distribution, joined by a Gaussian copula."""
        steps, targets = self.median.shape
        scores = np.random.default_rng(seed).standard_normal((steps, count, targets))
        scores = scores @ np.linalg.cholesky(self.calibration.coupling).T
        persistence = self.calibration.persistence.take(np.arange(steps - 1), axis=0, mode="clip")
        for step, kept in enumerate(persistence, start=1):
            scores[step] = kept * scores[step - 1] + np.sqrt(1 - kept**2) * scores[step]
        return self._at(scores.swapaxes(0, 1))

    def _at(self, scores: Floats) -> Floats:
        """The values at normal scores (n, 1 or n_steps, 1 or n_targets)."""
        shape, transform = self.calibration.shape, self.calibration.transform
        noise = np.empty((*scores.shape[:2], shape.shape[1]))
        for target, own in enumerate(shape.T):
            noise[:, :, target] = np.interp(scores[:, :, target % scores.shape[2]], SCORES, own)
        centre = transform.apply(self.median)
        departures = transform.undo(centre + noise * self.scales) - transform.undo(centre)
        return np.asarray(
            np.minimum(np.maximum(self.median + departures, self.bounds[0]), self.bounds[1])
        )
