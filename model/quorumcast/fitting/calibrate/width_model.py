"""Fitting how a forecast's state widens or narrows its interval."""

from dataclasses import replace

import numpy as np

from quorumcast.arrays import Bools, Floats
from quorumcast.committee.width_model import State, WidthModel

# For the constant and each feature: the slope expected, and how many forecasts that is worth.
# Held-out errors overstate the spread's slope, since the replica that errs is part of the spread.
PRIOR_SLOPES = np.array([0, 0.4, 0, 0, 0.7])
PRIOR_WEIGHTS = np.array([1e-9, 25, 25, 25, 20])
# How far each feature may go above its range in training, and still widen the interval.
HEADROOM = np.array([1.0, 0, 0, 1.5])[:, None]


def fit_width_model(state: State, scaled: Floats, usable: Bools, count: float) -> WidthModel:
    """A ridge regression of |scaled| with a log link, on `count` independent forecasts."""
    recent = state.recent[~np.isnan(state.recent[:, 0])]
    model = WidthModel(
        spread=np.exp(
            np.log(state.spread + 1e-3 * state.spread.mean(axis=0) + 1e-300).mean(axis=0)
        ),
        recent=np.median(recent, axis=0) + 0.1 * recent.mean(axis=0) + 1e-300,
        centre=state.point.mean(axis=(0, 1)),
        deviation=state.point.std(axis=(0, 1)) + 1e-300,
        limits=np.empty(0),
        slopes=np.empty(0),
    )
    features = model.features(state)
    slopes = [
        _regress(features[..., target][mask], np.abs(scaled[..., target][mask]), count)
        for target, mask in enumerate(np.moveaxis(usable, 2, 0))
    ]
    limits = np.stack([features.min(axis=(0, 1)), features.max(axis=(0, 1)) + HEADROOM])
    return replace(model, limits=limits, slopes=np.array(slopes).T)


def _regress(features: Floats, sizes: Floats, count: float) -> Floats:
    """Fisher scoring for an exponential distribution, with the wildest errors capped."""
    design = np.column_stack([np.ones(len(sizes)), features])
    ridge = PRIOR_WEIGHTS * (len(sizes) + 1) / count
    inverse = np.linalg.inv(design.T @ design + np.diag(ridge))
    slopes = PRIOR_SLOPES.copy()
    for _ in range(8):
        ratio = np.minimum(sizes * np.exp(-design @ slopes), 8)
        slopes += inverse @ (design.T @ (ratio - 1) - ridge * (slopes - PRIOR_SLOPES))
    return slopes
