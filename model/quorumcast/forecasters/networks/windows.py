"""The rows before each origin, taken apart into effects, a seasonal profile and a trend.

A value y is read as u = asinh((y - origin) / knee) - centre. Where effects are relative the origin
is zero and the knee is well under the usual value, so u is a logarithm that can take a zero.
Otherwise the origin is the median, and the knee is so wide that it bends only spikes.

Without the effects of its inputs and dates, the rest is a history as it would have been on plain
days. Arrays are (n_origins, window).
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.forecasters.networks.averages import (
    OUTLYING,
    SHORTEST_TREND,
    SMALL,
    TINY_SINGLE,
    fading,
    less_blocks,
    median,
    moving_mean,
    phase_means,
    trend_width,
)
from quorumcast.forecasters.networks.encoding import N_EFFECTS, Encoded, Encoding
from quorumcast.forecasters.networks.geometry import Singles
from quorumcast.forecasters.networks.regression import Regression

RELATIVE_KNEE, ADDITIVE_KNEE = 0.3, 3.0  # in median distances from the origin
RETURNS = 0.01  # the share of values under zero that leaves a window relative
LEAST_KNEE = 1e-200  # of a window of zeros, which is forecast to stay so
FURTHEST = 1e12  # knees from the origin
FEWEST_CYCLES = 1.3  # A profile's noise is judged as if at least so many cycles had been seen.
PROFILE_MEMORIES = (2.0, 14.0, 40.0)  # half-lives, in cycles


@dataclass(frozen=True)
class Origins:
    """Where forecasts start: (n_origins,) each.

    row: of the panel, the first that is not read
    depth: the rows before it that may be read
    dated: whether the calendar is known
    blind: how many of the newest rows are hidden, to teach the networks about gaps
    """

    series: Ints
    row: Ints
    depth: Ints
    dated: Bools
    blind: Ints

    def __getitem__(self, some: slice | Ints) -> "Origins":
        return Origins(*(getattr(self, each.name)[some] for each in fields(self)))


@dataclass(frozen=True)
class WindowScale:
    """The map between the data's units and u. Each field is (n_origins, 1).

    low, high: the asinh's range in the window. Past it the scale is straight, so that a wide
        interval cannot grow exponentially.
    """

    relative: Bools
    origin: Floats
    knee: Floats
    centre: Floats
    low: Floats
    high: Floats

    def read(self, y: Floats) -> Floats:
        ratio = (y - self.origin).clip(-FURTHEST * self.knee, FURTHEST * self.knee) / self.knee
        inside = ratio.clip(np.sinh(self.low), np.sinh(self.high))
        bent = np.arcsinh(inside) + (ratio - inside) / np.hypot(1, inside)
        return np.asarray(bent - self.centre)

    def restore(self, u: Floats) -> Floats:
        """From (n_origins, n_steps, n_levels)."""
        bent = u + self.centre[..., None]
        inside = bent.clip(self.low[..., None], self.high[..., None])
        ratio = np.sinh(inside) + (bent - inside) * np.cosh(inside)
        return np.asarray(self.origin[..., None] + self.knee[..., None] * ratio)


@dataclass(frozen=True)
class Decomposition:
    """The window before each origin, taken apart into effects, seasons and a trend.

    seen: 1 where a row has a value and was not closed; `u` is 0 elsewhere
    input_effect: what the inputs added to each row
    profiles: (n_origins, len(PROFILE_MEMORIES), season)
    weekly: (n_origins, week), what the days of the week add to that of the hours
    plain: u less all effects, the middle profile and `weekly`; `trend` is its moving mean
    """

    scale: WindowScale
    y: Floats
    seen: Singles
    u: Singles
    regression: Regression
    input_effect: Singles
    profiles: Singles
    weekly: Singles
    plain: Singles
    trend: Singles

    @classmethod
    def before(cls, origins: Origins, rows: Encoded, encoding: Encoding) -> "Decomposition":
        geometry, window = encoding.geometry, encoding.geometry.window

        def cut(values: NDArray[Any]) -> NDArray[Any]:
            return sliding_window_view(values, window, axis=-1)[..., origins.row, :]

        y = cut(rows.y)
        age = np.arange(window, 0, -1)
        hidden = (age > origins.depth[:, None]) | (age <= origins.blind[:, None])
        y[cut(rows.closed) | hidden] = np.nan
        present = ~np.isnan(y)
        scale, u = _rescale(y, present, encoding.relative)
        seen = present.astype(np.float32)
        columns = np.ascontiguousarray(cut(rows.columns))
        columns[-N_EFFECTS - 1 :, ~origins.dated] = 0
        regression = Regression.of(u, seen, columns, encoding)
        n_inputs = len(columns) - N_EFFECTS - 1
        parts = (slice(n_inputs), slice(n_inputs, None))
        inputs, dates = (regression.effect(columns, part) for part in parts)
        adjusted = (u - inputs - dates) * seen
        profiles = _profiles(adjusted, seen, geometry.season, geometry.block)
        plain = (adjusted - np.tile(profiles[:, 1], window // geometry.season)) * seen
        weekly = _profiles(plain, seen, geometry.week, geometry.week)[:, 1]
        if geometry.week > 1:
            plain -= np.tile(weekly, window // geometry.week) * seen
        trend = moving_mean(plain, seen, trend_width(geometry))
        return cls(scale, y, seen, u, regression, inputs, profiles, weekly, plain, trend)


def _rescale(y: Floats, present: Bools, may_be_relative: bool) -> tuple[WindowScale, Singles]:
    counts = present.sum(axis=1, keepdims=True).clip(1)
    relative = may_be_relative & ((y < 0).sum(axis=1, keepdims=True) <= RETURNS * counts)
    origin = np.zeros((len(y), 1)) if relative.all() else np.where(relative, 0, median(y))
    distance = np.abs(y - origin)
    distance[distance == 0] = np.nan
    knee = median(distance) * np.where(relative, RELATIVE_KNEE, ADDITIVE_KNEE)
    knee = np.where(knee > 0, knee, np.abs(origin)).clip(LEAST_KNEE)
    bent = np.arcsinh(
        np.where(present, y - origin, 0).clip(-FURTHEST * knee, FURTHEST * knee) / knee
    )
    centre = bent.sum(axis=1, keepdims=True) / counts
    low, high = (end(axis=1, keepdims=True, initial=0) for end in (bent.min, bent.max))
    return WindowScale(relative, origin, knee, centre, low, high), (bent - centre).astype(
        np.float32
    ) * present


def _winsorised(values: Singles, seen: Singles) -> Singles:
    size = np.abs(values).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(1)
    return values.clip(-OUTLYING * size, OUTLYING * size)


def _profiles(values: Singles, seen: Singles, season: int, block: int) -> Singles:
    """About a trend, which is itself found about a first, rough profile."""
    cycles, memory = values.shape[1] // season, PROFILE_MEMORIES[1]
    if season == 1:
        return np.zeros((len(seen), len(PROFILE_MEMORIES), 1), np.float32)

    def pattern(swings: Singles) -> Singles:
        return np.asarray(np.tile(phase_means(swings, seen, season, memory)[:, 0], cycles) * seen)

    level = values - pattern(less_blocks(values, seen, block))
    swings = (values - moving_mean(level, seen, max(season, SHORTEST_TREND))) * seen
    rough = pattern(swings)
    left = _winsorised(swings - rough, seen)
    profiles = phase_means(rough + left, seen, season, *PROFILE_MEMORIES)
    profiles -= profiles.mean(axis=2, keepdims=True)
    # The middle one keeps only the share of its variance that noise would not have given it.
    weights = fading(cycles, memory).repeat(season, axis=0)
    count = seen @ weights + SMALL
    effective = (count**2 / (seen @ weights**2 + SMALL) / season).clip(FEWEST_CYCLES)
    chance = left**2 @ weights / count / (effective - 1)
    signal = profiles[:, 1].var(axis=1, keepdims=True) + TINY_SINGLE
    profiles[:, 1] *= (1 - chance / signal).clip(0)
    return profiles
