"""Exponential smoothers, as linear filters on what a line and a seasonal profile leave over.

A smoother splits the (transformed) history into

    inputs' effect + seasonal profiles + drift · t + starting level + remainder.

All but the first are estimated from the history at hand, so it may start at any phase. The
remainder r is then an ARMA process with innovations

    e = Π_f (1 − a_f·B^k_f) / (1 − b_f·B^k_f) · r,

with one factor f each for the level (a = 1, b = 1 − α), a damped trend, correlated errors and
each season. That is Holt–Winters in a form that is stable for every |b| < 1, and that forecasts
with two matrix products in place of a loop over the history.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from quorumcast.committee.task import Floats, Ints
from quorumcast.committee.transforms import Transform

BLOCK = 24  # steps forecast by one product


@dataclass(frozen=True, kw_only=True)
class Smoothers:
    """The first axis of every array runs over members.

    zeros, poles: a and b of the factors: level, trend, error, then the seasons
    gains: for each season, the share of each harmonic of its profile that is kept
    memory: the weight of a cycle in the profile, relative to the next one
    drift: the shares of the mean change and of the least-squares slope that carry on
    effects: (n_members, n_known) for each unit of each input
    span: the most rows of history that are read
    """

    names: tuple[str, ...]
    transforms: tuple[Transform, ...]
    seasons: tuple[int, ...]
    zeros: Floats
    poles: Floats
    gains: tuple[Floats, ...]
    memory: Floats
    drift: Floats
    effects: Floats
    span: int

    @property
    def kind(self) -> str:
        return "smoother"

    @property
    def periods(self) -> tuple[int, ...]:
        return (1, 1, 1, *self.seasons)

    def only(self, members: Ints) -> "Smoothers":
        return replace(
            self,
            names=tuple(self.names[index] for index in members),
            transforms=tuple(self.transforms[index] for index in members),
            zeros=self.zeros[members],
            poles=self.poles[members],
            gains=tuple(gains[members] for gains in self.gains),
            memory=self.memory[members],
            drift=self.drift[members],
            effects=self.effects[members],
        )

    def forecast(self, values: Floats, origins: Ints, steps: int) -> Floats:
        """(n_members, 1, n_origins, n_steps, 1), like `LagMembers.forecast`."""
        levels, driven = self.levels(values)
        blocks = -(-steps // BLOCK)
        remainder, base = self.decompose(levels, origins, blocks * BLOCK)
        ahead = (base + self.extend(remainder, blocks))[:, :, :steps]
        if driven is not None:
            ahead += driven.take(origins[:, None] + np.arange(steps), axis=1, mode="clip")
        for transform, members in self._by_transform.items():
            ahead[members] = transform.undo(ahead[members])
        return ahead[:, None, :, :, None]

    def levels(self, values: Floats) -> tuple[Floats, Floats | None]:
        """The transformed target less the inputs' effect, and that effect: (n_members, n_rows)."""
        levels = np.empty((len(self.names), len(values)))
        for transform, members in self._by_transform.items():
            levels[members] = transform.apply(values[:, 0])
        if not self.effects.size:
            return levels, None
        driven = self.effects @ values[:, -self.effects.shape[1] :].T
        return levels - driven, driven

    def decompose(self, levels: Floats, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        """The remainder before each origin, zero before the first row, and the rest after it."""
        width = min(self.span, int(origins[-1]))
        time = np.arange(-width, steps)
        counts = np.minimum(origins, width)[:, None]
        age = counts + time[:width]
        present = age >= 0
        history = levels.take(origins[:, None] + time[:width], axis=1, mode="clip")
        base = np.zeros((*history.shape[:2], len(time)))
        for season, integrator in zip(self.seasons, self._integrators, strict=True):
            rates = phase_means(history, age > 0, season, self.memory)
            profile = np.fft.irfft(np.fft.rfft(rates) * integrator, season)
            profile = profile.take(time % season, axis=2)
            history = history - profile[:, :, :width]
            base += profile
        # Both slopes are weighted means of the changes: evenly, or along a parabola.
        even = (age[:, 1:] > 0) / np.maximum(counts - 1.0, 1)
        parabola = even * (age[:, 1:] * time[1:width]) * (-6 / (counts * (counts + 1.0)))
        changes = history[:, :, 1:] - history[:, :, :-1]
        slope = self.drift[:, :1] * np.vecdot(changes, even)
        slope += self.drift[:, 1:] * np.vecdot(changes, parabola)
        history = history - slope[:, :, None] * time[:width]
        first = present & (age < self._settling)
        start = (np.vecdot(history, first) / first.sum(axis=2))[:, :, None]
        # A slope is trusted for about as long as it was seen.
        trusted = 2.0 * counts * np.tanh((time[width:] + 1) / (2.0 * counts)) - 1
        return (history - start) * present, base[:, :, width:] + start + slope[:, :, None] * trusted

    def extend(self, remainder: Floats, blocks: int) -> Floats:
        """The remainder's forecast: what the past leaves pending, spread by the response."""
        innovations, response = self._filters
        parts = []
        for block in range(blocks):
            past = remainder[:, :, : -self.span - 1 : -1]
            pending = past @ hankel(innovations[:, 1:], past.shape[2], BLOCK)
            parts.append(pending @ response)
            if block + 1 < blocks:
                remainder = np.concatenate([past[:, :, ::-1], parts[-1]], axis=2)
        return np.concatenate(parts, axis=2)

    def response(self, steps: int) -> Floats:
        """How one innovation moves the following steps: (n_members, n_steps)."""
        return impulse_response(self.poles, self.zeros, self.periods, steps)

    @cached_property
    def _filters(self) -> tuple[Floats, Floats]:
        innovations = impulse_response(self.zeros, self.poles, self.periods, self.span + BLOCK)
        # Past the span the filter is cut; its level is kept, so a constant stays constant.
        return innovations, -toeplitz(self.response(BLOCK))

    @cached_property
    def _integrators(self) -> list[Floats]:
        """From the harmonics of the mean changes to those of the shrunken profile."""
        return [
            (gains * integrator(season))[:, None]
            for season, gains in zip(self.seasons, self.gains, strict=True)
        ]

    @cached_property
    def _settling(self) -> Floats:
        """The rows that the starting level is averaged over: the level's own memory."""
        return 1 / (1 - self.poles[:, :1, None])

    @cached_property
    def _by_transform(self) -> dict[Transform, Ints]:
        return {
            transform: np.flatnonzero([transform == own for own in self.transforms])
            for transform in self.transforms
        }


def integrator(season: int) -> Floats:
    """1 / (1 − B) at each harmonic of the season, and zero for the constant."""
    inverse = 1 / (1 - np.exp(-2j * np.pi * np.arange(1, season // 2 + 1) / season))
    return np.concatenate([[0], inverse])


def phase_means(history: Floats, counted: Floats, season: int, memory: Floats) -> Floats:
    """The mean change into each phase, where phase 0 is the row after the history."""
    members, origins, width = history.shape
    cycles = -(-width // season)
    sums = np.zeros((members + 1, origins, cycles * season))
    sums[-1, :, -width:] = counted
    np.subtract(
        history[:, :, 1:], history[:, :, :-1], out=sums[:-1, :, cycles * season - width + 1 :]
    )
    sums[:-1] *= sums[-1]
    sums = sums.reshape(members + 1, origins, cycles, season)
    weights = memory[:, None, None, None] ** np.arange(cycles - 1, -1, -1)
    means: Floats = (weights @ sums[:-1]) / np.maximum(weights @ sums[-1], 1e-300)
    return means[:, :, 0]


def impulse_response(zeros: Floats, poles: Floats, periods: tuple[int, ...], length: int) -> Floats:
    """Of Π (1 − a·Bᵏ) / (1 − b·Bᵏ). A factor is 1, then (a − b)·bʲ less at every k-th lag."""
    product = None
    size = 1 << (2 * length - 1).bit_length()
    for zero, pole, period in zip(zeros.T, poles.T, periods, strict=True):
        if product is not None and (zero == pole).all():
            continue
        factor = np.zeros((len(zero), length))
        factor[:, 0] = 1
        later = factor[:, period::period]
        later[:, :1] = (pole - zero)[:, None]
        later[:, 1:] = pole[:, None]
        np.cumprod(later, axis=1, out=later)
        later[np.abs(later) < 1e-20] = 0
        if product is not None:
            factor = np.fft.irfft(np.fft.rfft(product, size) * np.fft.rfft(factor, size))
        product = factor[:, :length]
    assert product is not None
    return product


def hankel(series: Floats, rows: int, columns: int) -> Floats:
    """[m, i, j] = series[m, i + j]"""
    member, step = series.strides
    return np.ascontiguousarray(
        as_strided(series, (len(series), rows, columns), (member, step, step))
    )


def toeplitz(series: Floats) -> Floats:
    """[m, i, j] = series[m, j − i], and zero for j < i: multiplying by it is a causal filter."""
    count, length = series.shape
    padded = np.zeros((count, 2 * length - 1), dtype=series.dtype)
    padded[:, length - 1 :] = series
    member, step = padded.strides
    shape, strides = (count, length, length), (member, -step, step)
    return np.ascontiguousarray(as_strided(padded[:, length - 1 :], shape, strides))
