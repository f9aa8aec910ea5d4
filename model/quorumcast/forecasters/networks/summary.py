"""Where a series stands at an origin: its level at many memories, its slope and its noise.

A memory is the half-life of an exponentially fading mean. There are six, from under a row to a
third of the window.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.forecasters.networks.averages import (
    OUTLYING,
    SMALL,
    TINY_SINGLE,
    fading,
    median,
    moving_mean,
    trend_width,
)
from quorumcast.forecasters.networks.geometry import Geometry, Singles
from quorumcast.forecasters.networks.windows import Decomposition

N_MEMORIES, SHORTEST_MEMORY, MEMORIES_PER_WINDOW = 6, 0.7, 3
# The memories that set the level, and those that set the noise and the slopes.
QUICK, SLOW = slice(1, 4), slice(3, None)
MIDDLE, LONGEST = slice(3, 4), slice(-1, None)
SLOW_TREND = 5  # The slow moving mean spans so many times the trend's rows.
MEDIAN_TRENDS = 3  # The longest of the three running medians spans so many of them too.
NEWEST_ROWS = 3  # The shortest spans so many rows, and the network is told which were missing.
RECENT_ROWS = 12  # The network reads so many of the newest rows one by one.
WANDER = 0.2  # This share of the level's own movement counts as noise.
# A few rows say little of the noise, and a profile made from one cycle fits it exactly. So a series
# always has this share of its spread as noise; and this much more, which halves with each row.
LEAST_SPREAD_AS_NOISE, NOISE_OF_NO_ROWS = 0.01, 0.2
LEAST_NOISE = 1e-7
SPARSE_ROWS = 0.01  # A memory that holds about so few rows gives way to the next longer one.
ROWS_PER_SLOPE_RIDGE = 8  # The ridge of a slope grows by a squared horizon for so many rows.
# The network's inputs are brought near to a size of one. A ratio is raised by its offset before its
# logarithm is taken, and shares and correlations are multiplied by the gain.
SIZE_OFFSET, SEASON_OFFSET, NOISE_OFFSET, SHARE_GAIN, YOUTH_GAIN = 0.05, 0.1, 1e-3, 2, 4


@dataclass(frozen=True)
class Summary:
    """What a window says of a series at its origin. Origins are the first axis.

    level, noise: (n_origins, 1), the recent level and the usual size of a departure from it
    levels: other estimates of the level, less `level`
    slopes: of straight lines through the slow memories
    slow_trend: (n_origins, window), a slower moving mean than the trend
    context: what a network is told once for each origin
    """

    level: Singles
    noise: Singles
    levels: Singles
    slopes: Singles
    slow_trend: Singles
    context: Singles

    @classmethod
    def of(cls, past: Decomposition, geometry: Geometry) -> "Summary":
        seen, window, width = past.seen, geometry.window, trend_width(geometry)
        memories = np.geomspace(SHORTEST_MEMORY, window / MEMORIES_PER_WINDOW, N_MEMORIES)
        weights = fading(window, *memories.tolist())
        counts, rows = seen @ weights, seen.sum(axis=1, keepdims=True)
        slow_trend = moving_mean(past.plain, seen, SLOW_TREND * width)
        swings = (past.plain - slow_trend) * seen
        sizes = _fading_means(np.abs(swings), weights, counts)
        limit = OUTLYING * np.maximum(sizes[:, LONGEST], sizes[:, MIDDLE])
        winsorised = (slow_trend + swings.clip(-limit, limit)) * seen
        levels = _fading_means(winsorised, weights, counts)
        level = levels[:, QUICK].mean(axis=1, keepdims=True)
        wander = _fading_means(np.abs(winsorised - level) * seen, weights, counts)
        spread = _fading_means(np.abs(past.u), weights, counts)[:, LONGEST]
        unseen_noise = spread * (LEAST_SPREAD_AS_NOISE + geometry.season / (1 + rows) / 2)
        unseen_noise += NOISE_OF_NO_ROWS * 0.5**rows
        seen_noise = sizes[:, SLOW].mean(axis=1, keepdims=True) + WANDER * wander[:, MIDDLE]
        noise = (seen_noise + unseen_noise).clip(LEAST_NOISE)

        newest = slice(-MEDIAN_TRENDS * width, None)
        known = np.where(seen[:, newest] > 0, past.plain[:, newest], np.nan) - level
        medians = [median(known[:, -count:]) for count in (NEWEST_ROWS, width, known.shape[1])]
        recent = (past.plain[:, -RECENT_ROWS:] - level) * seen[:, -RECENT_ROWS:]
        context = [
            np.arcsinh(recent / noise),
            1 - seen[:, -NEWEST_ROWS:],
            np.log(np.hstack([sizes[:, 1:], wander[:, 2:], spread]) / noise + SIZE_OFFSET),
            np.log(past.profiles[:, 1].std(axis=1, keepdims=True) / noise + SEASON_OFFSET),
            np.log(noise.clip(NOISE_OFFSET)) / 2 + 1,
            YOUTH_GAIN / np.sqrt(1 + np.minimum(rows, 2 * geometry.block)),
            1 - counts[:, 1:3] / weights[:, 1:3].sum(axis=0),  # the share of rows that are missing
            SHARE_GAIN * _fading_means((past.y == 0).astype(np.float32), weights, counts)[:, 1:],
            SHARE_GAIN * _correlations(swings, weights[:, -1], (1, 2, width)),
        ]
        return cls(
            level=level,
            noise=noise,
            levels=np.hstack([levels - level, *medians, recent[:, -1:]]),
            slopes=_slopes(winsorised - level * seen, seen, weights[:, SLOW], geometry.horizon),
            slow_trend=slow_trend,
            context=np.hstack(context, dtype=np.float32),
        )


def _fading_means(values: Singles, weights: Singles, counts: Singles) -> Singles:
    """One mean for each memory. Where a short one holds next to no rows, the next takes over."""
    means, longer, few = values @ weights, np.float32(0), np.float32(SPARSE_ROWS)
    for index in reversed(range(weights.shape[1])):
        longer = means[:, index] = (means[:, index] + few * longer) / (counts[:, index] + few)
    return means


def _slopes(values: Singles, seen: Singles, weights: Singles, horizon: int) -> Singles:
    """The slopes of weighted straight lines. They shrink where the rows span under a horizon."""
    time = np.arange(1 - len(weights), 1, dtype=np.float32)[:, None]
    count, first, second = ((seen @ (weights * time**power)) for power in range(3))
    mean_time = first / count.clip(SMALL)
    covariance = values @ (weights * time) - mean_time * (values @ weights)
    variance = (second - mean_time * first).clip(0)
    slopes: Singles = covariance / (variance + (1 + count / ROWS_PER_SLOPE_RIDGE) * horizon**2)
    return slopes


def _correlations(swings: Singles, weights: Singles, lags: tuple[int, ...]) -> Singles:
    """The weighted autocorrelations at these lags."""
    weighted = swings * weights
    products = np.stack([np.vecdot(weighted[:, lag:], swings[:, :-lag]) for lag in lags], axis=1)
    ratios: Singles = products / (np.vecdot(weighted, swings)[:, None] + TINY_SINGLE)
    return ratios
