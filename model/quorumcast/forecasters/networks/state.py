"""Where a series stands at an origin: its level at many memories, its slope and its noise."""

from dataclasses import dataclass

import numpy as np

from quorumcast.forecasters.networks.averages import (
    OUTLYING,
    fading,
    median,
    moving_mean,
    trend_width,
)
from quorumcast.forecasters.networks.geometry import Geometry, Singles
from quorumcast.forecasters.networks.windows import Windows

N_LEVELS = 6
RECENT_ROWS = 12  # that are read one by one
WANDER = 0.2  # the share of the level's own movement that counts as noise


@dataclass(frozen=True)
class State:
    """Arrays are (n_origins, n), `levels` from `level`.

    wide: (n_origins, window), a slower moving mean than the trend
    """

    level: Singles
    noise: Singles
    levels: Singles
    slopes: Singles
    wide: Singles
    context: Singles

    @classmethod
    def of(cls, past: Windows, geometry: Geometry) -> "State":
        seen, window, width = past.seen, geometry.window, trend_width(geometry)
        weights = fading(window, *np.geomspace(0.7, window / 3, N_LEVELS).tolist())
        counts = seen @ weights
        wide = moving_mean(past.plain, seen, 5 * width)
        swings = (past.plain - wide) * seen
        sizes = _fading_means(np.abs(swings), weights, counts)
        limit = OUTLYING * np.maximum(sizes[:, -1:], sizes[:, -3:-2])
        tamed = (wide + swings.clip(-limit, limit)) * seen
        levels = _fading_means(tamed, weights, counts)
        level = levels[:, 1:4].mean(axis=1, keepdims=True)
        wander = _fading_means(np.abs(tamed - level) * seen, weights, counts)
        spread = _fading_means(np.abs(past.u), weights, counts)[:, -1:]
        rows = seen.sum(axis=1, keepdims=True)
        # A few rows say little of the noise, and a profile made from one cycle fits it exactly.
        doubt = spread * (0.02 + geometry.season / (1 + rows)) / 2 + 0.2 * 0.5**rows
        noise = (sizes[:, 3:].mean(axis=1, keepdims=True) + wander[:, 3:4] * WANDER + doubt).clip(
            1e-7
        )
        known = np.where(seen[:, -3 * width :] > 0, past.plain[:, -3 * width :], np.nan) - level
        medians = [median(known[:, -count:]) for count in (3, width, 3 * width)]
        last = seen[:, -RECENT_ROWS:]
        context = [
            np.arcsinh((past.plain[:, -RECENT_ROWS:] - level) * last / noise),
            1 - last[:, -3:],
            np.log(np.hstack([sizes[:, 1:], wander[:, 2:], spread]) / noise + 0.05),
            np.log(past.profiles[:, 1].std(axis=1, keepdims=True) / noise + 0.1),
            np.log(noise.clip(1e-3)) / 2 + 1,
            4 / np.sqrt(1 + np.minimum(rows, 2 * geometry.block)),
            1 - counts[:, 1:3] / weights[:, 1:3].sum(axis=0),
            2 * _fading_means((past.y == 0).astype(np.float32), weights, counts)[:, 1:],
            2 * _correlations(swings, weights[:, -1], (1, 2, width)),
        ]
        return cls(
            level=level,
            noise=noise,
            levels=np.hstack(
                [levels - level, *medians, (past.plain[:, -1:] - level) * last[:, -1:]]
            ),
            slopes=_slopes(tamed - level * seen, seen, weights[:, 3:], geometry.horizon),
            wide=wide,
            context=np.hstack(context, dtype=np.float32),
        )


def _fading_means(values: Singles, weights: Singles, counts: Singles) -> Singles:
    """One for each memory. Where a short one holds next to no rows, the next takes over."""
    means, longer, little = values @ weights, np.float32(0), np.float32(0.01)
    for index in reversed(range(weights.shape[1])):
        longer = means[:, index] = (means[:, index] + little * longer) / (counts[:, index] + little)
    return means


def _slopes(values: Singles, seen: Singles, weights: Singles, horizon: int) -> Singles:
    """Of weighted straight lines, per row. They shrink where the rows span less than a horizon."""
    time = np.arange(1 - len(weights), 1, dtype=np.float32)[:, None]
    count, first, second = ((seen @ (weights * time**power)) for power in range(3))
    mean_time = first / count.clip(1e-6)
    covariance = values @ (weights * time) - mean_time * (values @ weights)
    variance = (second - mean_time * first).clip(0)
    slopes: Singles = covariance / (variance + (1 + count / 8) * horizon**2)
    return slopes


def _correlations(swings: Singles, weights: Singles, lags: tuple[int, ...]) -> Singles:
    weighted = swings * weights
    products = np.stack([np.vecdot(weighted[:, lag:], swings[:, :-lag]) for lag in lags], axis=1)
    ratios: Singles = products / (np.vecdot(weighted, swings)[:, None] + np.float32(1e-20))
    return ratios
