"""The mean and the variance of the steps ahead, and the part of the mean that dates cause."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.batch import pick
from quorumcast.data.time.almanac import rows_in_year
from quorumcast.forecasters.dates import ALL_DATES
from quorumcast.forecasters.gaussian_process.grid import HOLIDAY_PARTS, DateGrid, Part
from quorumcast.forecasters.gaussian_process.observations import Observations
from quorumcast.forecasters.gaussian_process.posterior import (
    MEAN_VARIANCE,
    Variances,
    condition,
    covariance,
    extra_noise,
    inverse_factor,
    whiten,
)

FACTOR_GRAIN = 64  # A factor is made for a multiple of so many rows, and serves all shorter grids.
STEPS_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class Prior:
    """What decides the covariance on any grid. The fields are those of `GaussianProcess`."""

    variances: Variances
    feasts: tuple[int, ...]
    usual_rows: int

    def parts(self, grid: DateGrid, plain_from: int | None = None) -> list[Part]:
        """The kernels of a grid that have variances."""
        parts = grid.parts(self.feasts, self.usual_rows, plain_from)
        return [part for part in parts if part.name in self.variances]


class Prediction(NamedTuple):
    """A batch's forecast, on each series' own scale.

    mean, variance, date_effect: (n_series, n_steps). The variance is yet to be scaled.
    scale: (n_series,), the factor of the covariance that makes the rows likeliest
    errors: (n_series, n_rows), how far each row lies from what the others expect, in deviations
    """

    mean: Floats
    variance: Floats
    date_effect: Floats
    scale: Floats
    errors: Floats


def predict(series: Observations, prior: Prior, hidden_dates: int) -> Prediction:
    """Condition on the rows, and again with less trust in the odd ones.

    hidden_dates: as in `Context`
    """
    grid, size, n_features = series.grid, series.grid.size, series.groups.shape[1]
    inverse = _inverse(prior, grid)
    diagonal, white = np.einsum("ij,ij->j", inverse, inverse), whiten(series, inverse)
    fit = condition(series, white, inverse, prior.variances, np.zeros(series.y.shape))
    errors = fit.left_out_errors(diagonal) * series.seen
    fit = condition(series, white, inverse, prior.variances, extra_noise(errors, diagonal))
    # The time of year is a cause only where the series has seen it, and the last row's too.
    has_come_round = size - series.seen.argmax(axis=1) > rows_in_year(grid.calendar.frequency)
    n_ahead = series.features.shape[2] - size
    mean, variance, effect = np.empty((3, len(series), n_ahead))
    for first in range(0, n_ahead, STEPS_AT_ONCE):
        steps = slice(first, min(first + STEPS_AT_ONCE, n_ahead))
        ahead = _covariances_ahead(prior, grid, steps.start, steps.stop, hidden_dates)
        features = series.features[:, :, size:][:, :, steps]
        mean[:, steps] = fit.solved @ ahead.shown.T
        mean[:, steps] += np.vecmat(fit.weights[:, :n_features], features)
        effect[:, steps] = fit.solved @ ahead.dated.T
        effect[:, steps] += has_come_round[:, None] * (fit.solved @ ahead.yearly.T)
        # The weights of F are not known exactly, which adds to the variance.
        left = -fit.whitened @ ahead.whitened.T
        left[:, :n_features] += features
        unknown = (left * np.linalg.solve(fit.precision, left)).sum(axis=1)
        variance[:, steps] = ahead.variance + unknown
    mean, variance, effect = (pick(each, series.steps) for each in (mean, variance, effect))
    return Prediction(mean, variance, effect, fit.scale, errors)


class _Ahead(NamedTuple):
    """The covariances of some steps with the rows of a grid, each (n_steps, n_rows).

    whitened: the whole covariance, times L⁻ᵀ. shown: the same unwhitened, less the hidden dates.
    dated: the part of the holidays and the day of the month
    yearly: that of the time of year, less the last row's
    variance: (n_steps,), what is left of each step's own once the rows are known
    """

    whitened: Floats
    shown: Floats
    dated: Floats
    yearly: Floats
    variance: Floats


@lru_cache(maxsize=16)
def _covariances_ahead(
    prior: Prior, grid: DateGrid, first: int, stop: int, hidden_dates: int
) -> _Ahead:
    """For the steps from `first` to `stop`. They take 5 MB at most, and no series' values."""
    size, variances = grid.size, prior.variances
    longer = replace(grid, size=size + stop)
    parts = prior.parts(longer, size) if hidden_dates else _parts(prior, _rounded_up(longer))
    rows, past = slice(size + first, size + stop), slice(0, size)
    by_part = {part.name: covariance([part], variances, rows, past) for part in parts}
    none = np.zeros((stop - first, size))

    def total(*names: str) -> Floats:
        return sum((by_part[name] for name in names if name in by_part), none)

    dated = total(*HOLIDAY_PARTS, "month")
    hidden = dated if hidden_dates == ALL_DATES else total(*HOLIDAY_PARTS) if hidden_dates else none
    whole = total(*by_part) + MEAN_VARIANCE
    whitened = whole @ _inverse(prior, grid).T
    of_year = [part for part in parts if part.name == "year"]
    yearly = total("year") - covariance(of_year, variances, slice(size - 1, size), past)
    own = sum(part.family.diagonal(variances[part.name], rows) for part in parts) + MEAN_VARIANCE
    variance = own - np.vecdot(whitened, whitened)
    return _Ahead(whitened, whole - hidden, dated - hidden, yearly, variance)


def _inverse(prior: Prior, grid: DateGrid) -> Floats:
    """L⁻¹ of a grid, as the leading block of that of a slightly longer one."""
    return _factor(prior, _rounded_up(grid))[: grid.size, : grid.size]


def _rounded_up(grid: DateGrid) -> DateGrid:
    return replace(grid, size=-(-grid.size // FACTOR_GRAIN) * FACTOR_GRAIN)


_parts = lru_cache(maxsize=32)(Prior.parts)


@lru_cache(maxsize=12)
def _factor(prior: Prior, grid: DateGrid) -> Floats:
    """It takes 10 MB at most, and changes only when a grid moves on or grows by a grain."""
    return inverse_factor(_parts(prior, grid), prior.variances, grid.size)
