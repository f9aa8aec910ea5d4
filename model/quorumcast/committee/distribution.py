"""Forecasts as distributions: their medians, means and quantiles."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special

from quorumcast.basics.arrays import TINY, Bools, Floats, Ints
from quorumcast.committee.batch import Batched
from quorumcast.committee.transforms import Transform

SCORES = np.linspace(-5, 5, 41)  # where a fit tabulates quantiles
MIDDLE = len(SCORES) // 2
ROUNDING = 1e-9
LEANING = (0.25, 1.25)  # the scores between which a tail moves to a less likely reading


@dataclass(frozen=True, kw_only=True)
class Distribution(Batched):
    """The forecasts of a batch, as quantiles. Results are (n_series, …, n_steps, n_targets).

    scores: (n_scores,), evenly spaced normal scores, with zero in the middle
    table: (n_series, n_steps, n_targets, n_scores), the quantiles there, on the scale of
        `transform` and before the bounds. Between the scores they are linear.
    bounds: (n_series, 2, n_targets), the floor and the cap
    given_mean: NaN where the mean is the table's
    persistence, coupling: as in `Calibration`
    """

    BY_SERIES = ("table", "transform", "bounds", "given_mean", "persistence", "coupling")

    scores: Floats
    table: Floats
    transform: Transform
    bounds: Floats
    given_mean: Floats
    persistence: Floats
    coupling: Floats

    @property
    def median(self) -> Floats:
        return self._restored(self.table[..., len(self.scores) // 2])

    def quantiles(self, probabilities: tuple[float, ...]) -> Floats:
        """Probabilities are the second axis. Quantiles never cross each other or the median."""
        below, share = _places_of(probabilities, float(self.scores[-1]), len(self.scores))
        low, high = self.table.take(below, axis=3), self.table.take(below + 1, axis=3)
        return self._restored((low + share * (high - low)).transpose(0, 3, 1, 2))

    def tails(self, values: Floats) -> Floats:
        """The chance of a value at least as far from the median, on its side. One for NaN."""
        table, values = self.in_units(), values[..., None]
        side = np.where(values > self.median[..., None], 1, -1)
        # Outwards from the median. A value within rounding of a quantile is not beyond it.
        outwards = len(self.scores) // 2 + side * np.arange(len(self.scores) // 2 + 1)
        beyond = side * (values - np.take_along_axis(table, outwards, axis=3))
        beyond -= ROUNDING * np.abs(table).max(axis=3, keepdims=True)
        passed = np.maximum(beyond[..., :-1], 0) / np.maximum(-np.diff(beyond), TINY**0.5)
        scores = np.minimum(passed, 1).sum(axis=3) * (self.scores[1] - self.scores[0])
        return np.asarray(np.nan_to_num(special.ndtr(-scores), nan=1))

    def mean(self) -> Floats:
        masses, median = np.exp(-0.5 * self.scores**2), self.median
        departures = self.in_units() - median[..., None]
        tabulated = median + np.vecdot(departures, masses / masses.sum())
        given = within(self.given_mean, self.bounds)
        return np.where(np.isnan(given), tabulated, given)

    def at(self, scores: Floats) -> Floats:
        """The values at normal `scores` (n_series, n_steps, n_targets, n), with n second."""
        below, share = _places(scores, float(self.scores[-1]), len(self.scores))
        below += np.arange(0, self.table.size, len(self.scores)).reshape(*scores.shape[:3], 1)
        table = self.table.ravel()
        low = table.take(below)
        return self._restored((low + share * (table.take(below + 1) - low)).transpose(0, 3, 1, 2))

    def in_units(self) -> Floats:
        """The table in the data's units, within the bounds."""
        return self._restored(self.table.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)

    def stretched(self, factors: Floats) -> "Distribution":
        """With each quantile so many times as far from the median. They broadcast to `table`."""
        middle = self.table[..., len(self.scores) // 2, None]
        return replace(self, table=middle + factors * (self.table - middle))

    def or_zero(self, chance: Floats) -> "Distribution":
        """With a `chance` (n_series, n_steps) that the value is zero, whatever was expected."""
        chance = chance[:, :, None, None]
        left = np.clip((special.ndtr(self.scores) - chance) / (1 - chance + TINY**0.5), 0, 1)
        below, share = _places(special.ndtri(left), float(self.scores[-1]), len(self.scores))
        low, high = (np.take_along_axis(self.table, at, axis=3) for at in (below, below + 1))
        # The median of a likely sale stays where it was.
        mixed = np.where(
            (chance < 0.5) & (self.scores >= 0),
            self.table,
            (low + share * (high - low)) * (left > 0),
        )
        return replace(
            self,
            table=np.where(chance > 0, np.minimum(mixed, np.maximum(self.table, 0)), self.table),
        )

    def leaning(self, other: Floats, where: Bools) -> "Distribution":
        """With a tail stretched to `other`, less likely medians, `where` that is wanted."""
        gaps = self.transform.apply(other) - self.table[..., len(self.scores) // 2]
        reach = np.interp(np.sign(gaps)[..., None] * self.scores, LEANING, (0, 1))
        return replace(self, table=self.table + reach * (gaps * where)[..., None])

    def _restored(self, values: Floats) -> Floats:
        return within(self.transform.undo(values), self.bounds)


def at_scores(quantiles: Floats, scores: Floats) -> Floats:
    """Interpolate quantiles at these normal `scores` to those at `SCORES`."""
    below = (np.searchsorted(scores, SCORES, "right") - 1).clip(0, len(scores) - 2)
    share = (SCORES - scores[below]) / np.diff(scores)[below]
    low = quantiles[..., below]
    return np.asarray(low + share * (quantiles[..., below + 1] - low))


def within(values: Floats, limits: Floats) -> Floats:
    """The `values` (n_series, …, n_targets), held to `limits` (n_series, 2, n_targets)."""
    limits = limits.reshape((len(limits), 2) + (1,) * (values.ndim - 2) + (-1,))
    return np.asarray(np.minimum(np.maximum(values, limits[:, 0]), limits[:, 1]))


def _places(scores: Floats, last: float, count: int) -> tuple[Ints, Floats]:
    """On a grid from −`last` to `last`: the point below each score, and the share of the way on."""
    places = (np.clip(scores, -last, last) + last) * ((count - 1) / (2 * last))
    below = np.minimum(places.astype(np.int64), count - 2)
    return below, places - below


@lru_cache(maxsize=64)
def _places_of(probabilities: tuple[float, ...], last: float, count: int) -> tuple[Ints, Floats]:
    return _places(special.ndtri(np.array(probabilities)), last, count)
