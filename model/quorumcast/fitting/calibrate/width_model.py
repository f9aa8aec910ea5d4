"""Fitting how a forecast's state widens or narrows its interval."""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import (
    TINY,
    Bools,
    Floats,
    as_single,
    masked_median,
    mean_and_variance,
)
from quorumcast.committee.width_model import N_FEATURES, ForecastState, WidthModel
from quorumcast.fitting.combine.held_out import HeldOutSet

# For the constant and each feature: the slope expected, and how many forecasts that is worth.
# Held-out errors overstate the spread's slope, since the replica that errs is part of the spread.
PRIOR_SLOPES = np.array([0, 0.4, 0, 0, 0.7])
PRIOR_WEIGHTS = np.array([1e-9, 25, 25, 25, 20])
# How far each feature may go above its range in training, and still widen the interval.
HEADROOM = np.array([1.0, 0, 0, 1.5])[:, None]
# Shares of the mean that are added to what is typical, so that it is never near zero.
SPREAD_FLOOR, RECENT_FLOOR = 1e-3, 0.1
ROUNDING = 1e-12  # of the largest forecast: the least deviation
SCORING_STEPS = 8
WILDEST = 8  # times its expected size, that an error counts as


def fit_width_model(
    state: ForecastState, scaled: Floats, held_out: HeldOutSet, wanted: Bools
) -> WidthModel:
    """A ridge regression of |scaled| with a log link, for the series in which it is `wanted`."""
    real = held_out.real[:, :, None, None]
    points = state.point.reshape(len(wanted), -1, scaled.shape[3])
    origins = np.maximum(real.sum(axis=1), 1)
    floor = SPREAD_FLOOR * (state.spread * real).sum(axis=1) / origins + TINY
    known = ~np.isnan(state.recent) & real[:, :, 0]
    centre, variance = mean_and_variance(
        points.mT, held_out.real.repeat(held_out.steps, axis=1)[:, None]
    )
    recent = np.where(known, state.recent, 0).mT
    typical = (
        masked_median(recent, known.mT) + RECENT_FLOOR * mean_and_variance(recent, known.mT)[0]
    )
    least = ROUNDING * np.abs(points).max(axis=1) + TINY
    model = WidthModel(
        spread=np.exp((np.log(state.spread + floor[:, None]) * real).sum(axis=1) / origins),
        recent=np.where(wanted[:, None], typical + TINY, 1),
        centre=centre,
        deviation=np.where(wanted[:, None], np.sqrt(variance) + least, 1),
        limits=np.empty(0),
        slopes=np.empty(0),
    )
    features = model.features(state).reshape(len(wanted), -1, N_FEATURES, scaled.shape[3])
    limits = np.stack([features.min(axis=1), features.max(axis=1) + HEADROOM], axis=1)
    sizes = np.abs(scaled).reshape(points.shape).mT
    usable = held_out.usable.reshape(points.shape).mT
    count = held_out.independent(held_out.context.steps)
    slopes = _regress(features.transpose(0, 3, 2, 1), sizes, usable & wanted[:, None, None], count)
    return replace(
        model, limits=as_single(limits), slopes=as_single(slopes.mT * wanted[:, None, None])
    )


def _regress(features: Floats, sizes: Floats, usable: Bools, count: Floats) -> Floats:
    """Fisher scoring for an exponential distribution, on `count` independent forecasts."""
    design = (
        np.concatenate([np.ones_like(features[:, :, :1]), features], axis=2) * usable[:, :, None]
    )
    ridge = PRIOR_WEIGHTS * ((usable.sum(axis=2) + 1) / count[:, None])[..., None]
    inverse = np.linalg.inv(design @ design.mT + ridge[..., None] * np.eye(len(PRIOR_SLOPES)))
    slopes = np.broadcast_to(PRIOR_SLOPES, ridge.shape)
    for _ in range(SCORING_STEPS):
        ratio = np.minimum(sizes * np.exp(-np.vecmat(slopes, design)), WILDEST)
        slopes = slopes + np.matvec(
            inverse, np.matvec(design, ratio - 1) - ridge * (slopes - PRIOR_SLOPES)
        )
    return slopes
