"""Each window's own ridge regression on its inputs and on the dates' pooled effects.

It is drawn towards the slopes of all series, so a series that has never had a promotion is given
the usual one. Levels and seasons are taken out of both sides first.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.forecasters.networks.averages import (
    OUTLYING,
    TINY_SINGLE,
    fading,
    less_blocks,
    phase_means,
    trend_width,
)
from quorumcast.forecasters.networks.encoding import N_EFFECTS, Encoding
from quorumcast.forecasters.networks.geometry import Geometry, Singles

INPUT_RIDGE = 8.0  # rows' worth of belief that an input acts as it does in all series
EFFECT_RIDGE = 12.0  # the same for the dates' effects, in noise variances
COLLINEAR_RIDGE = 1e-5  # This share of a column's own square lets collinear ones be regressed on.
OLDER_ROWS = 1e-3  # Their weight in a recent mean, which they decide if the newest are missing.
MEMORY = 0.4  # the half-life of a row's weight, as a share of the window


@dataclass(frozen=True)
class Regression:
    """The fitted regressions of some windows. Each field is (n_columns, n_origins).

    usual, recent: the columns' means. `usual` is 0 for those of the dates, which are not centred.
    trust: the share of a slope that comes from the window's own rows
    """

    usual: Singles
    recent: Singles
    slopes: Singles
    trust: Singles

    @classmethod
    def of(cls, u: Singles, seen: Singles, columns: Singles, encoding: Encoding) -> "Regression":
        """columns: (n_columns, n_origins, window)."""
        geometry = encoding.geometry
        weights = seen * fading(geometry.window, MEMORY * geometry.window).T
        latest = seen * fading(geometry.window, trend_width(geometry) / 2).T + OLDER_ROWS * weights
        usual, recent = (
            np.vecdot(columns, w) / w.sum(axis=1).clip(1e-9) for w in (weights, latest)
        )
        usual[-N_EFFECTS - 1 :] = 0
        slopes, trust = np.ones_like(usual), np.zeros_like(usual)
        slopes[:-N_EFFECTS] = encoding.slopes[:, None]
        fitted = cls(usual, recent, slopes, trust)
        if len(used := np.flatnonzero(columns.any(axis=(1, 2)))):
            left = u - fitted.effect(columns, slice(None))
            stack = np.concatenate([columns[used] - usual[used, :, None], left[None]]) * seen
            gram, noise = _gram(_swings(stack, seen, geometry), weights)
            of_dates = used >= len(columns) - N_EFFECTS
            ridge = np.where(of_dates, EFFECT_RIDGE * noise + 1e-9, INPUT_RIDGE)
            own = np.diagonal(gram, axis1=1, axis2=2)[:, :-1]
            normal = gram[:, :-1, :-1] + (ridge + COLLINEAR_RIDGE * own)[:, None] * np.eye(
                len(used)
            )
            slopes[used] += np.linalg.solve(normal, gram[:, :-1, -1:])[..., 0].T
            trust[used] = (own / (own + ridge)).T
        return fitted

    def effect(self, columns: Singles, some: slice) -> Singles:
        """What some columns add to each row."""
        slopes = self.slopes[some]
        total = (slopes.T[:, None] @ columns[some].swapaxes(0, 1))[:, 0]
        return np.asarray(total - (self.usual[some] * slopes).sum(axis=0)[:, None])


def _swings(values: Singles, seen: Singles, geometry: Geometry) -> Singles:
    """What is left of values without their slow level and their seasonal profile."""
    left, cycles = less_blocks(values, seen, geometry.block), geometry.window // geometry.season
    if geometry.season > 1:
        profile = phase_means(left, seen, geometry.season, MEMORY * cycles)
        left -= np.tile(profile[..., 0, :], cycles) * seen
    return left


def _gram(swings: Singles, weights: Singles) -> tuple[Floats, Floats]:
    """The weighted products of the columns and the target, and the target's variance.

    Rows far out, such as a spike that falls on a promotion, count for less.
    """
    size, total = np.abs(swings[-1]), weights.sum(axis=1, keepdims=True).clip(1e-3)
    limit = OUTLYING * np.vecdot(size, weights)[:, None] / total + TINY_SINGLE
    weighted = (swings * np.sqrt(weights * limit / np.maximum(size, limit))).swapaxes(0, 1)
    gram = np.vecdot(weighted[:, :, None], weighted[:, None]).astype(np.float64)
    return gram, gram[:, -1, -1:] / total
