"""Means over the rows of windows, of which some were not seen. Values are 0 at those."""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy  # It loads `ndimage` at the first use, which a single series seldom makes.
from numpy.typing import NDArray

from quorumcast.forecasters.networks.geometry import Geometry, Singles

SHORTEST_TREND = 5  # rows in a moving mean
# These keep a count of rows and a sum of squares from being zero, in single precision.
SMALL, TINY_SINGLE = np.float32(1e-6), np.float32(1e-20)
UNSEEN_PHASE = np.float32(0.02)  # A phase's mean is drawn to zero as if by so many rows.
MOST_HALVINGS = 30  # Beyond these a weight is zero, as subnormal numbers are very slow.
OUTLYING = 5.0  # mean absolute deviations, beyond which a row counts no further in a mean


def median(values: NDArray[Any]) -> NDArray[Any]:
    """The median of all but the NaNs along the last axis, which is kept; 0 if there is none."""
    ordered = np.sort(values, axis=-1)
    count = np.count_nonzero(values == values, axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, -1) for at in ((count - 1) // 2, count // 2))
    return np.where(count > 0, (low + high) / 2, 0)


@lru_cache(maxsize=256)
def fading(length: int, *half_lives: float) -> Singles:
    """Weights (length, n_half_lives) that are 1 at the end, and exactly 0 once negligible."""
    halvings = np.arange(length - 1, -1, -1)[:, None] / np.array(half_lives)
    weights = 0.5 ** halvings.clip(max=MOST_HALVINGS) * (halvings < MOST_HALVINGS)
    return np.asarray(weights, np.float32)


def trend_width(geometry: Geometry) -> int:
    """The rows in the moving mean that is called the trend."""
    return max(geometry.season, SHORTEST_TREND)


def moving_mean(values: Singles, seen: Singles, width: int) -> Singles:
    """A centred moving mean over the rows that were seen. `values` are 0 at the others."""
    total, count = (
        scipy.ndimage.uniform_filter1d(each, width, mode="constant") for each in (values, seen)
    )
    return np.asarray(total / np.maximum(count, 0.5 / width), np.float32)


def less_blocks(values: Singles, seen: Singles, block: int) -> Singles:
    """The values (..., n_origins, window), less the mean of each block."""
    blocks, ones = values.reshape(*values.shape[:-1], -1, block), np.ones(block, np.float32)
    counts = (seen.reshape(-1, block) @ ones).reshape(len(seen), -1).clip(1)
    means = (blocks.reshape(-1, block) @ ones).reshape(blocks.shape[:-1]) / counts
    return np.asarray((values - means.repeat(block, axis=-1)) * seen)


def phase_means(values: Singles, seen: Singles, season: int, *memories: float) -> Singles:
    """The fading mean of each phase of a season: (..., n_origins, n_memories, season)."""
    weights = fading(values.shape[-1] // season, *memories).T
    total, count = (weights @ each.reshape(*each.shape[:-1], -1, season) for each in (values, seen))
    means: Singles = total / (count + UNSEEN_PHASE)
    return means
