"""Moving the forecasts of series and of their totals until they add up.

With S the summing matrix, m and t the means of the series and of the totals, and V and W diagonal
matrices of their variances, each step's weighted least-squares answer is

    m + V Sᵀ (S V Sᵀ + W)⁻¹ (t − S m)

(Wickramasuriya, Athanasopoulos and Hyndman 2019, with no covariances). A series that is certain,
as when it is closed, does not move. Each distribution then follows its mean and keeps its own
calibrated spread, since a sum of independent series would be far too narrow.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import diags_array
from scipy.sparse.linalg import spsolve

from quorumcast.arrays import TINY, Floats
from quorumcast.forecasting.structure import Structure

MOST_ROUNDS = 6  # of holding series at their bounds; few steps need more than two
SWEEPS = 5  # over the levels, after which the paths' spreads hardly change


class Marginals(NamedTuple):
    """
    mean, spread: (n, n_steps), the latter a standard deviation
    values: (n, n_values, n_steps), quantiles and paths
    bounds: (n, 2, 1), the floor and the cap
    """

    mean: Floats
    spread: Floats
    values: Floats
    bounds: Floats


def reconciled_means(series: Marginals, totals: Marginals, structure: Structure) -> Floats:
    """Those of the series. One that would pass a bound is held there, and the others move more."""
    unit = max(series.spread.max(), TINY)
    variances, start = (series.spread / unit) ** 2, series.mean.copy()
    # No total counts as surer than the sum of its series would be if they were independent.
    doubts = np.maximum((totals.spread / unit) ** 2, structure.sums(variances)) + TINY**0.5
    means, steps = start.copy(), np.arange(start.shape[1])
    for _ in range(MOST_ROUNDS):
        gaps = totals.mean - structure.sums(start)
        for step in steps:
            weighted = structure.matrix @ diags_array(variances[:, step])
            system = (weighted @ structure.matrix.T + diags_array(doubts[:, step])).tocsc()
            pulls = spsolve(system, gaps[:, step], "MMD_AT_PLUS_A")
            means[:, step] = start[:, step] + weighted.T @ pulls
        held = means.clip(series.bounds[:, 0], series.bounds[:, 1])
        outside, means = held != means, held
        start[outside], variances[outside] = held[outside], 0
        steps = np.flatnonzero(outside.any(axis=0))
    return means


def moved(series: Marginals, mean: Floats) -> Marginals:
    """With another mean. Above a floor the values are stretched, so that a zero stays one."""
    floor, cap = series.bounds[:, :1], series.bounds[:, 1:]
    height = series.mean - floor[:, 0]
    stretches = np.isfinite(height) & (height > 0)
    growth = 1 + np.divide(mean - series.mean, height, np.zeros(mean.shape), where=stretches)
    pivot = np.where(np.isfinite(floor), floor, 0)
    shift = np.where(stretches, 0, mean - series.mean)
    values = pivot + (series.values - pivot) * growth[:, None] + shift[:, None]
    return Marginals(mean, series.spread * growth, values.clip(floor, cap), series.bounds)


def summed(series: Marginals, totals: Marginals, structure: Structure) -> Marginals:
    """The totals about the sums of the series' means.

    A spread is at least how far the total was moved, and half of what independent series would
    give. It is at most what they give if all err together. With next to none of its own, a total
    takes its shape from its series.
    """
    count, mean = totals.values.shape[1], structure.sums(series.mean)
    widest, bounds = structure.sums(series.spread), structure.sums(series.bounds)
    spread = np.maximum(totals.spread, np.abs(mean - totals.mean))
    spread = spread.clip(np.sqrt(structure.sums(series.spread**2)) / 2, widest)
    own = totals.spread > spread / 4
    together = structure.sums(series.values[:, :count]) - mean[:, None]
    departures = np.where(own[:, None], totals.values - totals.mean[:, None], together)
    values = (
        mean[:, None] + departures * _ratio(spread, np.where(own, totals.spread, widest))[:, None]
    )
    return Marginals(mean, spread, values.clip(bounds[:, :1], bounds[:, 1:]), bounds)


def coupled(paths: Floats, totals: Marginals, structure: Structure) -> Floats:
    """The series' `paths` (n_series, n_paths, n_steps), so ordered that sums spread as totals do.

    Each level in turn scales what its series have in common. Each series then gets its own values
    back by rank, as in Iman and Conover (1982), so its distribution stays as it was.
    """
    ordered, spread = np.sort(paths, axis=1), paths.std(axis=1)
    widest, paths = structure.sums(spread), paths.copy()
    for _ in range(SWEEPS):
        loose = paths - paths.mean(axis=1, keepdims=True)
        for level in sorted(structure.belongs, key=lambda level: -len(set(level.tolist()))):
            sums = structure.sums(loose)
            excess = _ratio(totals.spread - (now := sums.std(axis=1)), now)
            loose += sums[level] * (spread * _ratio(excess, widest)[level])[:, None]
        np.put_along_axis(paths, loose.argsort(axis=1), ordered, axis=1)
    return paths


def _ratio(values: Floats, divisors: Floats) -> Floats:
    return np.asarray(np.divide(values, divisors, np.zeros(values.shape), where=divisors > 0))
