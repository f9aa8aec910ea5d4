"""The cheap test of whether networks can help a short series, before any is trained."""

from typing import NamedTuple

import numpy as np
from scipy import special

from quorumcast.basics.arrays import TINY, Bools, Floats, Ints, mean_and_variance
from quorumcast.committee.members.smoothers.smoothers import Scale, Smoothers
from quorumcast.committee.wording import Verdict
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.prepare.seasons import CUSTOMARY

LONG = 400  # rows from which smoothers are tuned
VERY_LONG = 2_000  # rows from which networks are tried even if no test speaks for them
# The rows, beside two cycles, that lag members can be judged on: without drivers, and with.
FEWEST_ROWS, FEWEST_DRIVEN_ROWS = 50, 12
STEPS = 4
MONTHS = 12  # Short series of months or weeks gain as little from networks as seasonal ones.
# The shares of the smoothers' error variance, one and several steps ahead, to get under.
NEAR_GAIN, FAR_GAIN = 0.7, 0.5
CURVED = 1e-4  # the p-value that shows a curved dependence on the lags
EXACT = 1e-20  # of the variance: an error that is only rounding
ROWS_PER_LAG, FEWEST_LAGS, MOST_LAGS = 12, 2, 16
LEAST_LEFT = 1e-6  # of a row's weight, in the fit that leaves it out


class Triage(NamedTuple):
    """Each series' `Verdict` on networks, and whether its smoothers are worth tuning."""

    verdicts: Ints
    tuned: Bools


def triage(context: FitContext, smoothers: Smoothers, noise: Floats) -> Triage:
    """Decide which series are worth the training of networks of their own.

    `noise` is each smoother's one-step error variance.
    """
    batch, recipe, driven = context.batch, context.recipe, bool(context.spec.roles.drivers)
    rows = batch.observed[:, :, 0].sum(axis=1)
    fewest = (FEWEST_DRIVEN_ROWS if driven else FEWEST_ROWS) + 2 * max(context.seasons, default=0)
    usual = context.foretold or set(context.seasons) <= set(CUSTOMARY)
    by_calendar = bool(context.seasons) or (context.spec.slow and context.spec.year >= MONTHS)
    spared = by_calendar and usual and not driven and recipe.networks == "sparingly"
    levels = smoothers.levels(batch.values)[0]
    levels[:, smoothers.scales == Scale.SEASONS] = batch.values[:, None, :, 0]
    spread = mean_and_variance(levels, batch.present[:, None])[1]
    in_turn = {
        Verdict.NEWCOMER: recipe.networks == "never",
        Verdict.SHARED: recipe.networks == "shared",
        Verdict.RARE: context.rare and not driven,
        Verdict.TOO_FEW_ROWS: rows < fewest,
        Verdict.SHORT_AND_SEASONAL: spared & (rows < LONG),
        Verdict.EXACT: (noise <= EXACT * spread + TINY).any(axis=1) & (not driven),
        Verdict.ALWAYS: recipe.networks == "always",
        Verdict.DRIVEN: (driven and not context.spec.beside_shared)
        or bool(context.plant or context.spec.roles.past_inputs),
        Verdict.CYCLE: not usual,
        Verdict.LONG: rows >= VERY_LONG,
    }
    verdicts = np.select(list(in_turn.values()), list(in_turn), Verdict.NO_GAIN)
    if len(some := np.flatnonzero(verdicts == Verdict.NO_GAIN)):
        best = (noise[some] / (spread[some] + TINY)).argmin(axis=1)
        growth = (smoothers.take(some).response(STEPS)[np.arange(len(some)), best] ** 2).sum(axis=1)
        errors = autoregression_errors(levels[some, best], batch.present[some])
        verdicts[some] = _by_errors(errors, noise[some, best], growth, bool(context.seasons))
    untuned = context.plant or context.rare or recipe.networks in ("never", "shared")
    return Triage(verdicts, (batch.lengths >= LONG) & (not untuned))


class Errors(NamedTuple):
    """Leave-one-out error variances of a linear model at steps 1 and `STEPS`, and of a cubic.

    p_value: of the cubic's terms, after Teräsvirta, Lin and Granger (1993)
    """

    near: Floats
    far: Floats
    cubic: Floats
    p_value: Floats


def _by_errors(errors: Errors, noise: Floats, growth: Floats, seasonal: bool) -> Ints:
    # Seasons leave an autoregression more room to win by chance.
    enough = (FAR_GAIN if seasonal else NEAR_GAIN) * noise
    linear = (errors.near < enough) | ((errors.far < FAR_GAIN * noise * growth) & (not seasonal))
    curved = (errors.p_value < CURVED) & (errors.cubic < enough)
    return np.select([linear, curved], [Verdict.AUTOREGRESSIVE, Verdict.CURVED], Verdict.NO_GAIN)


def autoregression_errors(series: Floats, present: Bools) -> Errors:
    """How well a linear and a cubic autoregression forecast each series."""
    order = int(np.clip(series.shape[1] // ROWS_PER_LAG, FEWEST_LAGS, MOST_LAGS))
    mean, variance = mean_and_variance(series, present)
    standard = (series - mean[:, None]) / np.sqrt(variance + TINY)[:, None]
    rows = np.arange(order, series.shape[1] - STEPS + 1)
    real = present[:, rows - order]
    lags, count = standard[:, rows - np.arange(1, order + 1)[:, None]], real.sum(axis=1)
    first, second = lags[:, :1], lags[:, 1:2]
    square, other = first * first, second * second
    powers = [square, first * second, other, square * first, square * second, other * second]
    design = np.concatenate([np.ones_like(first), lags, *powers], axis=1) * real[:, None]
    basis = np.linalg.qr(design.mT)[0]

    def fit(columns: Floats, step: int) -> tuple[Floats, Floats]:
        ahead = standard[:, rows + step - 1] * real
        residuals = (ahead - np.matvec(columns, np.vecmat(ahead, columns))) * real
        left_out = residuals / np.maximum(1 - np.vecdot(columns, columns), LEAST_LEFT)
        return np.vecdot(residuals, residuals) + TINY, np.vecdot(
            left_out, left_out
        ) / count * variance

    (linear, near), (_, far) = (fit(basis[:, :, : order + 1], step) for step in (1, STEPS))
    cubic, curved = fit(basis, 1)
    freedom = count - basis.shape[2]
    statistic = np.maximum(linear / cubic - 1, 0) * freedom / len(powers)
    return Errors(near, far, curved, special.fdtrc(len(powers), freedom, statistic))
