"""A forecast as a distribution: its median, mean, quantiles and joint sample paths."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from quorumcast.arrays import Floats
from quorumcast.committee.calibration import SCORES, Calibration
from quorumcast.notices import Notice

MASSES = np.exp(-0.5 * SCORES**2) / np.exp(-0.5 * SCORES**2).sum()


@dataclass(slots=True)
class Distribution:
    """Arrays are (n_steps, n_targets), but for bounds: (2, n_targets).

    point: the panel's own forecast
    centre: the median on the interval scale, and `restored` that in the data's units again
    """

    point: Floats
    median: Floats
    centre: Floats
    restored: Floats
    scales: Floats
    calibration: Calibration
    bounds: Floats
    notices: tuple[Notice, ...]

    @classmethod
    def around(
        cls,
        point: Floats,
        scales: Floats,
        calibration: Calibration,
        bounds: Floats,
        notices: tuple[Notice, ...],
    ) -> "Distribution":
        """Move `point` by the noise's median, and into the bounds."""
        transform = calibration.transform
        centre = transform.apply(point) + calibration.offset * scales
        median = restored = transform.undo(centre)
        if (held := hold(median, bounds.tolist())) is not None:
            median, centre = held, transform.apply(held)
            restored = transform.undo(centre)
        return cls(point, median, centre, restored, scales, calibration, bounds, notices)

    def quantiles(self, probabilities: tuple[float, ...]) -> Floats:
        """(n_probabilities, n_steps, n_targets); they never cross each other or the median."""
        return self._at(_interpolation(probabilities).dot(self.calibration.shape)[:, None])

    def mean(self) -> Floats:
        if self.calibration.rare:  # the panel fits the mean, which a floor under the noise inflates
            return np.clip(self.point, self.bounds[0], self.bounds[1])
        departures = self._at(self.calibration.shape[:, None]) - self.median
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
        shapes = zip(scores.T, self.calibration.shape.T, strict=True)
        return self._at(np.stack([np.interp(own, SCORES, shape) for own, shape in shapes], axis=2))

    def _at(self, noise: Floats) -> Floats:
        """The values at which the noise is (n, 1 or n_steps, n_targets)."""
        values = self.calibration.transform.undo(self.centre + noise * self.scales)
        if self.median is not self.restored:  # which differ by rounding
            values = self.median + (values - self.restored)
        return np.asarray(np.minimum(np.maximum(values, self.bounds[0]), self.bounds[1]))


def hold(values: Floats, limits: list[list[float]]) -> Floats | None:
    """`values` (n_steps, n_targets) within the (low, high) of each target; None if they were."""
    for target, column in enumerate(values.T.tolist()):
        if min(column) < limits[0][target] or max(column) > limits[1][target]:
            return values.clip(limits[0], limits[1])
    return None


@lru_cache(maxsize=64)
def _interpolation(probabilities: tuple[float, ...]) -> Floats:
    """(n_probabilities, n_scores): from a shape to its quantiles."""
    scores = special.ndtri(np.array(probabilities))
    return np.array([np.interp(scores, SCORES, unit) for unit in np.eye(len(SCORES))]).T.copy()
