"""How large the error is at each step."""

import numpy as np

from quorumcast.basics.arrays import TINY, Floats, Ints, as_single
from quorumcast.committee.batch import pick
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.members.smoothers.smoothers import BLOCK, Smoothers
from quorumcast.committee.transforms import RAW
from quorumcast.fitting.combine.held_out import HeldOutSet
from quorumcast.fitting.context import LONGEST_REACH, FitContext

WIDTH_PRIOR_WEIGHT = 8  # independent forecasts, for a step's own width to count half
OLDEST_WEIGHT = 0.4  # of the first origin's errors, relative to the last one's
FITTED_CONSTANTS = 4  # about as many were chosen on the rows that errors are measured on
# The power of the step with which widths go on past the last one: between barely growing, as for a
# stationary series, and a little faster than a random walk.
GROWTH = (0.05, 0.6)
TREND_ERROR = 1.65  # times a trend, over the root of the rows: its error. From M1, M3 and tourism.
LEAST_WIDTH = 1e-6  # of the largest, so that a step without error has a logarithm
NO_EVIDENCE = 1e-9


def fit_widths(held_out: HeldOutSet, ensemble: Ensemble, errors: Floats) -> Floats:
    """The mean absolute error of each step, drawn towards a smooth curve, and never falling."""
    context, measured = held_out.context, held_out.steps
    smoothers = [group for group in ensemble.groups if isinstance(group, Smoothers)]
    implied = len(smoothers) == len(ensemble.groups)
    count = max(measured, BLOCK if implied else 0, min(context.spec.horizon, LONGEST_REACH))
    means, evidence = _measured(held_out, errors)
    largest = means.max(axis=1, keepdims=True)
    logs, rows = np.log(means + LEAST_WIDTH * largest + TINY), context.batch.lengths[:, None]
    if implied:
        responses = np.concatenate([group.response(count) for group in smoothers], axis=1)
        curve = _implied_growth(np.vecmat(ensemble.weights[:, :, 1, 0], responses), rows)
    else:
        curve = _power_law(np.log(np.arange(1.0, count + 1))[:, None], logs, evidence)
    excess = logs - curve[:, :measured]
    level = _weighted_mean(excess, evidence)
    own = (excess - level) * evidence / (evidence + WIDTH_PRIOR_WEIGHT)
    curve = curve + level + own.take(np.arange(count), axis=1, mode="clip")
    optimism = 1 + (FITTED_CONSTANTS + len(context.spec.roles.known)) / rows[:, :, None]
    widths = np.maximum.accumulate(np.exp(curve), axis=1) * optimism
    if context.cleaner and not context.rare and context.n_targets == 1:
        widths = np.hypot(widths, _trend_error(context) * np.arange(1, count + 1)[:, None])
    if context.curved:  # squared again, a wide guess from few rows would be absurd
        widths = np.minimum(widths, context.curved[0].apply(context.usual[:, 1:]))
    return np.asarray(widths * (largest > 0))


def _trend_error(context: FitContext) -> Floats:
    """(n_series, 1, 1), a step. A few rows of steady growth do not show how it can change."""
    batch, season = context.batch, max(context.seasons, default=1)
    ends = np.stack([batch.rows.starts, 0 * batch.lengths + batch.width - season], axis=1)
    means = pick(batch.values[:, :, :1], ends[:, :, None] + np.arange(season)).mean(axis=2)
    scale, logarithm = context.curved or (RAW, RAW)
    logs, rows = logarithm.apply(means), batch.lengths[:, None, None]
    rate = np.diff(logs, axis=1) / np.maximum(rows - season, 1)
    trend = scale.apply(logarithm.undo(logs[:, 1:] + rate)) - scale.apply(means[:, 1:])
    return np.asarray(TREND_ERROR * np.abs(trend) / np.sqrt(rows))


def growth_of(widths: Floats) -> Floats:
    """The power of the step that the second half of `widths` follows."""
    last, half = widths.shape[1], (widths.shape[1] + 1) // 2
    growth = np.log((widths[:, -1] + TINY) / (widths[:, half - 1] + TINY)) / np.log(last / half)
    return as_single(np.clip(growth, *GROWTH))


def _measured(held_out: HeldOutSet, errors: Floats) -> tuple[Floats, Floats]:
    """Each step's mean absolute error, and the independent forecasts that it rests on."""
    real = held_out.real
    later = real[:, ::-1].cumsum(axis=1)[:, ::-1]
    recency = (real * OLDEST_WEIGHT ** (later / np.maximum(later[:, :1], 1)))[:, :, None, None]
    counts = (held_out.usable * recency).sum(axis=1)
    means = (np.abs(errors) * recency).sum(axis=1) / (counts + NO_EVIDENCE)
    steps = np.arange(1, held_out.steps + 1)[:, None]
    apart = np.minimum(held_out.gaps[:, None] / steps, 1).sum(axis=2, keepdims=True)
    return means, (1 + apart) * counts / (recency.sum(axis=1) + TINY) + NO_EVIDENCE


def _weighted_mean(values: Floats, evidence: Floats) -> Floats:
    return np.asarray(
        (values * evidence).sum(axis=1, keepdims=True) / evidence.sum(axis=1, keepdims=True)
    )


def _implied_growth(response: Floats, rows: Ints) -> Floats:
    """The log of the error's growth under a linear filter whose drift was fitted to `rows`."""
    variance = (response**2).cumsum(axis=1) + response.cumsum(axis=1) ** 2 / rows
    return np.asarray(0.5 * np.log(variance)[:, :, None])


def _power_law(log_steps: Floats, logs: Floats, evidence: Floats) -> Floats:
    at = log_steps[: logs.shape[1]]
    at = at - _weighted_mean(at, evidence)
    slope = _weighted_mean(at * logs, evidence) / (_weighted_mean(at**2, evidence) + NO_EVIDENCE)
    return np.asarray(log_steps * np.clip(slope, 0, 1))
