"""How the state of a forecast widens or narrows its interval.

The log of the error's size is linear in four features: the committee's spread, the forecast's
level, its distance from the middle, and the one-step errors over the last rows of the history.
The last lets intervals follow a change of regime that training never showed.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.batch import Aligned, Batched, pick
from quorumcast.committee.members.protocol import Members
from quorumcast.committee.transforms import Transform

RECENT_ROWS, FEWEST_RECENT = 24, 6
FADING = 0.9  # the weight of a recent error, relative to the next one
# Added to the spread and to the recent error, as shares of the typical, before their logarithm:
# members that agree, or a few lucky rows, are no sign of a certain forecast.
LEAST_SPREAD, LEAST_RECENT = 0.03, 0.2
N_FEATURES = 4


class ForecastState(NamedTuple):
    """What an interval's width may depend on.

    On the interval scale. point, spread: (n_series, n_origins, n_steps, n_targets).

    recent: (n_series, n_origins, n_targets), NaN after too short a history
    """

    point: Floats
    spread: Floats
    recent: Floats

    @classmethod
    def of(
        cls, transform: Transform, point: Floats, spread: Floats, recent: Floats
    ) -> "ForecastState":
        return cls(transform.apply(point), spread * transform.slope(point), recent)


@dataclass(frozen=True, kw_only=True)
class WidthModel(Batched):
    """A regression that widens or narrows an interval by the state of its forecast.

    Arrays are (n_series, …, n_targets). A series whose slopes are zero has fixed widths.

    spread: (·, n_steps, ·), recent, centre, deviation: what was typical in training
    limits: (·, 2, n_features, ·), the range that features are held to
    slopes: (·, 1 + n_features, ·)
    """

    BY_SERIES = ("spread", "recent", "centre", "deviation", "limits", "slopes")

    spread: Floats
    recent: Floats
    centre: Floats
    deviation: Floats
    limits: Floats
    slopes: Floats

    def features(self, state: ForecastState) -> Floats:
        """(n_series, n_origins, n_steps, n_features, n_targets)"""
        count, origins, steps, targets = state.point.shape
        features = np.empty((count, origins, steps, N_FEATURES, targets))
        usual = self.spread.take(np.arange(steps), axis=1, mode="clip")
        features[..., 0, :] = np.log(LEAST_SPREAD + state.spread / usual[:, None])
        level = (state.point - self.centre[:, None, None]) / self.deviation[:, None, None]
        features[..., 1, :], features[..., 2, :] = level, np.abs(level)
        recent = np.where(np.isnan(state.recent), 1, state.recent / self.recent[:, None])
        features[..., 3, :] = np.log(LEAST_RECENT + recent)[:, :, None]
        return features

    def factor(self, state: ForecastState) -> Floats:
        limits, slopes = self.limits[:, None, None], self.slopes[:, None, None]
        held = np.minimum(np.maximum(self.features(state), limits[:, :, :, 0]), limits[:, :, :, 1])
        return np.asarray(np.exp(slopes[:, :, :, 0] + np.add.reduce(held * slopes[:, :, :, 1:], 3)))

    def to_stored(self) -> Tree:
        return {
            "spread": self.spread,
            "recent": self.recent,
            "centre": self.centre,
            "deviation": self.deviation,
            "limits": self.limits,
            "slopes": self.slopes,
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, n_targets: int) -> Self:
        return cls(
            spread=stored.finite("spread", n_series, None, n_targets),
            recent=stored.finite("recent", n_series, n_targets),
            centre=stored.finite("centre", n_series, n_targets),
            deviation=stored.finite("deviation", n_series, n_targets),
            limits=stored.finite("limits", n_series, 2, N_FEATURES, n_targets),
            slopes=stored.finite("slopes", n_series, 1 + N_FEATURES, n_targets),
        )


def recent_errors(
    probe: Members | None,
    transform: Transform,
    rows: Aligned,
    origins: Ints,
    folds: Ints | None = None,
) -> Floats:
    """The mean absolute one-step error before each origin, for each column that is forecast.

    The forecaster is `probe`, or the last value if there is none. With `folds`, each row of one
    series is forecast by the replica that did not train on it.
    """
    recent = np.maximum(origins[:, :, None] + _RECENT, 0).reshape(len(origins), -1)
    if probe is None:
        expected = pick(rows.values, recent - 1)
    else:
        runs = probe.forecast(rows, recent, 1)[..., 0, :]
        if folds is None:
            expected = np.add.reduce(runs, (1, 2)) / (runs.shape[1] * runs.shape[2])
        else:
            replicas = np.minimum(folds[0, recent[0]], runs.shape[2] - 1)
            expected = runs.mean(axis=1)[:, replicas, np.arange(len(replicas))]
    actual = pick(rows.values[:, :, : expected.shape[2]], recent)
    misses = np.abs(transform.apply(actual) - transform.apply(expected))
    known = origins - rows.starts[:, None] - (probe.depth if probe else 1)
    weights = _RECENT_WEIGHTS.take(known, axis=0, mode="clip")
    errors: Floats = np.vecmat(weights, misses.reshape(*weights.shape, -1))
    return errors


def _recent_weights() -> Floats:
    """Row k weighs the recent errors where only the last k are known. NaN if those are too few."""
    weights = np.tri(RECENT_ROWS + 1, RECENT_ROWS, -1)[:, ::-1] * FADING ** (-1.0 - _RECENT)
    weights[:FEWEST_RECENT] = np.nan
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


_RECENT = np.arange(-RECENT_ROWS, 0)
_RECENT_WEIGHTS = _recent_weights()
