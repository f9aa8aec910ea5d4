"""Exponential smoothers, as linear filters on what a line and a seasonal profile leave over.

A smoother splits the history into

    inputs' effect + seasonal profiles + drift · t + starting level + remainder.

All but the first are estimated from the history at hand, so it may start at any phase. The
remainder r is then an ARMA process with innovations

    e = Π_f (1 − a_f·B^k_f) / (1 − b_f·B^k_f) · r,

with one factor f each for the level (a = 1, b = 1 − α), a damped trend, correlated errors and
each season. That is Holt–Winters in a form that is stable for every |b| < 1, and that forecasts
with two matrix products in place of a loop over the history.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from quorumcast.committee.filters import circular_filter, hankel, impulse_response, toeplitz
from quorumcast.committee.task import Floats, Ints
from quorumcast.committee.transforms import Transform

BLOCK = 24  # steps forecast by one product
WILD = 5.0  # mean absolute changes, beyond which a change is cut off
MOST_ROWS = 700_000  # of history, over all origins that are worked on at once


class Scale(IntEnum):
    """What a smoother does on the curved scale, where effects multiply."""

    NOTHING = 0
    SEASONS = 1  # and the inputs' effect; the trend is straight
    EVERYTHING = 2


class Parts(NamedTuple):
    """Each is (n_members, n_origins, n_rows): the past rows for the first, then the steps."""

    remainder: Floats
    line: Floats
    profiles: Floats | float


@dataclass(frozen=True, kw_only=True)
class Smoothers:
    """The first axis of every array runs over members, in the order of their `scales`.

    zeros, poles: a and b of the factors: level, trend, error, then the seasons
    gains: for each season, the share of each harmonic of its profile that is kept
    memory: the weight of a cycle in the profile, relative to the next one
    drift: the shares of the mean change and of the least-squares slope that carry on
    effects: (n_members, n_known), for each unit of each input
    span: the most rows of history that are read
    """

    names: tuple[str, ...]
    transform: Transform
    scales: Ints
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
            scales=self.scales[members],
            zeros=self.zeros[members],
            poles=self.poles[members],
            gains=tuple(gains[members] for gains in self.gains),
            memory=self.memory[members],
            drift=self.drift[members],
            effects=self.effects[members],
        )

    def forecast(self, values: Floats, origins: Ints, steps: int) -> Floats:
        """(n_members, 1, n_origins, n_steps, 1), like `LagMembers.forecast`."""
        at_once = max(1, MOST_ROWS // self.span)
        if len(origins) > at_once:
            some = np.split(origins, range(at_once, len(origins), at_once))
            return np.concatenate([self.forecast(values, own, steps) for own in some], axis=2)
        levels, driven = self.levels(values)
        remainder, line, profiles = self.decompose(levels, origins, steps)
        ahead = line + self.extend(remainder, steps)
        curved, straight = self._slices
        if straight:
            ahead[straight] = self.transform.apply(ahead[straight])
        ahead += profiles
        if driven is not None:
            ahead += driven.take(origins[:, None] + np.arange(steps), axis=1, mode="clip")
        if curved:
            ahead[curved] = self.transform.undo(ahead[curved])
        return ahead[:, None, :, :, None]

    def levels(self, values: Floats) -> tuple[Floats, Floats | None]:
        """The target less the inputs' effect, and that effect: (n_members, n_rows) each."""
        levels = np.empty((len(self.names), len(values)))
        levels[:] = values[:, 0]
        if curved := self._slices[0]:
            levels[curved] = self.transform.apply(values[:, 0])
        if not self.effects.size:
            return levels, None
        driven = self.effects @ values[:, -self.effects.shape[1] :].T
        return levels - driven, driven

    def decompose(self, levels: Floats, origins: Ints, steps: int) -> Parts:
        """Split the rows before each origin, and carry the line and the profiles on."""
        frame = _frame(tuple(np.minimum(origins, self.span).tolist()), steps)
        width = frame.age.shape[1]
        history = levels.take(origins[:, None] + frame.time[:width], axis=1, mode="clip")
        profiles: Floats | float = 0.0
        for season, integrate in zip(self.seasons, self._integrators, strict=True):
            profile = integrate(_phase_means(history, frame.changed, season, self.memory))
            profile = profile.take(frame.time % season, axis=2)
            history -= profile[:, :, :width]
            profiles = profiles + profile[:, :, width:]
        if straight := self._slices[1]:
            history[straight] = self.transform.undo(history[straight])
        changes = history[:, :, 1:] - history[:, :, :-1]
        # A jump or an outlier is no trend.
        limit = WILD * np.vecdot(np.abs(changes), frame.slopes[:, 0])[:, :, None]
        changes = np.minimum(np.maximum(changes, -limit), limit)
        slopes = np.vecdot(changes[:, :, None], frame.slopes)
        slope = slopes @ self.drift[:, :, None]
        history -= slope * frame.time[:width]
        first = (frame.age < self._settling) * frame.present
        start = (np.vecdot(history, first) / np.vecdot(first, first))[:, :, None]
        return Parts((history - start) * frame.present, start + slope * frame.trusted, profiles)

    def extend(self, remainder: Floats, steps: int) -> Floats:
        """The remainder's forecast: what the past leaves pending, spread by the response."""
        pending, response = self._filters
        parts: list[Floats] = []
        while True:
            past = remainder[:, :, -self.span :]
            parts.append(past @ np.ascontiguousarray(pending[:, -past.shape[2] :]) @ response)
            if len(parts) * BLOCK >= steps:
                return np.concatenate(parts, axis=2)[:, :, :steps]
            remainder = np.concatenate([past, parts[-1]], axis=2)

    def response(self, steps: int) -> Floats:
        """How one innovation moves that step and the following ones: (n_members, n_steps)."""
        if steps <= BLOCK:
            return -self._filters[1][:, 0, :steps]
        return impulse_response(self.poles, self.zeros, self.periods, steps)

    @cached_property
    def _filters(self) -> tuple[Floats, Floats]:
        innovations = impulse_response(self.zeros, self.poles, self.periods, self.span + BLOCK)
        response = np.asarray(np.linalg.inv(toeplitz(innovations[:, :BLOCK])), np.float64)
        return hankel(innovations[:, 1:], self.span, BLOCK)[:, ::-1], -response

    @cached_property
    def _integrators(self) -> list[Callable[[Floats], Floats]]:
        """From the mean changes into each phase to the shrunken profile: g / (1 − B)."""
        integrators = []
        for season, gains in zip(self.seasons, self.gains, strict=True):
            difference = 1 - np.exp(-2j * np.pi / season * np.arange(gains.shape[1]))
            difference[0] = np.inf
            integrators.append(circular_filter(gains / difference, season))
        return integrators

    @cached_property
    def _settling(self) -> Floats:
        """The rows that the starting level is averaged over: the level's own memory."""
        return 1 / (1 - self.poles[:, :1, None])

    @cached_property
    def _slices(self) -> tuple[slice | None, slice | None]:
        """The members that use the curved scale, and those of them with a straight trend."""
        if self.transform.name == "none":
            return None, None
        first, last = np.searchsorted(self.scales, [Scale.SEASONS, Scale.EVERYTHING]).tolist()
        return slice(first, None), slice(first, last)


class _Frame(NamedTuple):
    """Histories of several lengths, aligned at their ends. Time is zero at the first step."""

    time: Ints
    age: Ints  # (n_origins, n_rows), negative before a history starts
    present: Floats
    changed: Floats  # whether the change into each row but the first is known
    slopes: Floats  # (n_origins, 2, n_rows − 1): from changes to their mean, and to the slope
    trusted: Floats  # (n_origins, n_steps): the time that a slope is carried on to


def _make_frame(lengths: tuple[int, ...], steps: int) -> _Frame:
    width, counts = max(lengths), np.array(lengths)[:, None]
    time = np.arange(-width, steps)
    age = counts + time[:width]
    changed = (age[:, 1:] > 0).astype(np.float64)
    even = changed / np.maximum(counts - 1.0, 1)
    parabola = even * (age[:, 1:] * time[1:width]) * (-6 / (counts * (counts + 1.0)))
    # A slope is trusted for about twice as long as it was seen.
    trusted = 2.0 * counts * np.tanh((time[width:] + 1) / (2.0 * counts)) - 1
    present = (age >= 0).astype(np.float64)
    return _Frame(time, age, present, changed, np.stack([even, parabola], axis=1), trusted)


_small_frame = lru_cache(maxsize=128)(_make_frame)


def _frame(lengths: tuple[int, ...], steps: int) -> _Frame:
    small = len(lengths) * (max(lengths) + steps) <= 8_000
    return (_small_frame if small else _make_frame)(lengths, steps)


def _phase_means(history: Floats, changed: Floats, season: int, memory: Floats) -> Floats:
    """The mean change into each phase, where phase 0 is the row after the history."""
    members, origins, width = history.shape
    cycles = -(-width // season)
    sums = np.zeros((2, members, origins, cycles * season))
    sums[0, :, :, 1 - width :] = (history[:, :, 1:] - history[:, :, :-1]) * changed
    sums[1, :, :, 1 - width :] = changed
    weights = memory[:, None, None, None] ** np.arange(cycles - 1, -1, -1)
    totals = (weights @ sums.reshape(2, members, origins, cycles, season))[:, :, :, 0]
    means: Floats = totals[0] / (totals[1] + 1e-300)
    return means
