"""How the state of a forecast widens or narrows its interval.

The log of the error's size is linear in four features: the committee's spread, the forecast's
level, its distance from the middle, and the one-step errors over the last rows of the history.
The last lets intervals follow a change of regime that training never showed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.transforms import Transform

RECENT_ROWS, FEWEST_RECENT = 24, 6
FADING = 0.9  # the weight of a recent error, relative to the next one


class State(NamedTuple):
    """On the interval scale. recent: (n_origins, n_targets), NaN after too short a history."""

    point: Floats
    spread: Floats
    recent: Floats

    @classmethod
    def of(cls, transform: Transform, point: Floats, spread: Floats, recent: Floats) -> "State":
        return cls(transform.apply(point), spread * transform.slope(point), recent)


@dataclass(frozen=True, kw_only=True)
class WidthModel:
    """Arrays end in (…, n_targets).

    spread: (n_steps, ·), recent, centre, deviation: what was typical in training
    limits: (2, n_features, ·), the range that features are held to
    slopes: (1 + n_features, ·)
    """

    spread: Floats
    recent: Floats
    centre: Floats
    deviation: Floats
    limits: Floats
    slopes: Floats

    def features(self, state: State) -> Floats:
        """(n_origins, n_steps, n_features, n_targets)"""
        origins, steps, targets = state.point.shape
        features = np.empty((origins, steps, 4, targets))
        usual = self.spread.take(np.arange(steps), axis=0, mode="clip")
        features[:, :, 0] = np.log(0.03 + state.spread / usual)
        features[:, :, 1] = (state.point - self.centre) / self.deviation
        features[:, :, 2] = np.abs(features[:, :, 1])
        recent = np.where(np.isnan(state.recent), 1, state.recent / self.recent)
        features[:, :, 3] = np.log(0.2 + recent)[:, None]
        return features

    def factor(self, state: State) -> Floats:
        held = np.minimum(np.maximum(self.features(state), self.limits[0]), self.limits[1])
        return np.asarray(np.exp(self.slopes[0] + np.add.reduce(held * self.slopes[1:], 2)))


def recent_errors(
    probe: LagMembers | None,
    transform: Transform,
    values: Floats,
    origins: Ints,
    folds: Ints | None = None,
) -> Floats:
    """The mean absolute one-step error before each origin, for each column that is forecast.

    The forecaster is `probe`, or the last value if there is none. With `folds`, each row is
    forecast by the replica that did not train on it.
    """
    first = probe.depth if probe else 1
    rows = np.maximum(origins[:, None] + _RECENT, 0).ravel()
    if probe is None:
        expected = values[rows - 1, :1]
    else:
        runs = probe.forecast(values, rows, 1)[:, :, :, 0]
        if folds is None:
            expected = np.add.reduce(runs, (0, 1)) / (runs.shape[0] * runs.shape[1])
        else:
            expected = runs.mean(axis=0)[folds[rows], np.arange(len(rows))]
    actual, expected = transform.apply(np.array([values[rows, : expected.shape[1]], expected]))
    weights = _RECENT_WEIGHTS.take(origins - first, axis=0, mode="clip")
    errors: Floats = np.vecmat(weights, np.abs(actual - expected).reshape(*weights.shape, -1))
    return errors


def _recent_weights() -> Floats:
    """Row k weighs the recent errors where only the last k are known. NaN if those are too few."""
    weights = np.tri(RECENT_ROWS + 1, RECENT_ROWS, -1)[:, ::-1] * FADING ** (-1.0 - _RECENT)
    weights[:FEWEST_RECENT] = np.nan
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


_RECENT = np.arange(-RECENT_ROWS, 0)
_RECENT_WEIGHTS = _recent_weights()
