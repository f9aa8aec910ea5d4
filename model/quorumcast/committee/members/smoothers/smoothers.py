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
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.members.smoothers.filters import (
    hankel,
    impulse_response,
    inverse_filter,
    profile_filter,
)
from quorumcast.committee.members.smoothers.frames import Frame, Habits, frame_for
from quorumcast.committee.transforms import Transform

BLOCK = 24  # steps forecast by one product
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
    profiles: list[Floats]  # one for each season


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
        at_once = MOST_ROWS // self.span or 1
        if len(origins) > at_once:
            some = np.split(origins, range(at_once, len(origins), at_once))
            return np.concatenate([self.forecast(values, own, steps) for own in some], axis=2)
        levels, driven = self.levels(values)
        remainder, line, profiles = self.decompose(levels, origins, steps)
        ahead = line + self.extend(remainder, steps)
        curved, straight = self._slices
        if straight:
            ahead[straight] = self.transform.apply(ahead[straight])
        for profile in profiles:
            ahead += profile
        if driven is not None:
            ahead += driven.take(origins[:, None] + np.arange(steps), axis=1, mode="clip")
        if curved:
            ahead[curved] = self.transform.undo(ahead[curved])
        return ahead.reshape(len(ahead), 1, len(origins), steps, 1)

    def levels(self, values: Floats) -> tuple[Floats, Floats | None]:
        """The target less the inputs' effect, and that effect: (n_members, n_rows) each."""
        target = values[:, 0]
        levels = np.array([target, self.transform.apply(target)]).take(self._is_curved, axis=0)
        if not self.effects.size:
            return levels, None
        driven = self.effects @ values[:, -self.effects.shape[1] :].T
        return levels - driven, driven

    def decompose(self, levels: Floats, origins: Ints, steps: int) -> Parts:
        """Split the rows before each origin, and carry the line and the profiles on."""
        ends = origins.tolist()
        lengths = tuple([end if end < self.span else self.span for end in ends])
        frame = frame_for(lengths, steps, self._habits)
        if len(ends) == 1:
            history = levels[:, None, ends[0] - len(frame.time) : ends[0]].copy()
        else:
            rows = origins[:, None] + np.arange(-len(frame.time), 0)
            history = levels.take(rows, axis=1, mode="clip")
        profiles = []
        for phases, integrate in zip(frame.seasons, self._integrators, strict=True):
            changes = history[:, :, 1:] - history[:, :, :-1]
            profile = integrate(np.vecdot(changes.take(phases.changes, axis=2), phases.weights))
            history -= profile.take(phases.of_past, axis=2)
            profiles.append(profile.take(phases.of_steps, axis=2))
        if straight := self._slices[1]:
            history[straight] = self.transform.undo(history[straight])
        changes = history[:, :, 1:] - history[:, :, :-1]
        limit = np.vecdot(np.abs(changes), frame.wild)[:, :, None]  # a jump is no trend
        slope = np.vecdot(np.minimum(np.maximum(changes, -limit), limit), frame.slope)[:, :, None]
        history -= slope * frame.time
        start = self._start(history, frame)
        history -= start
        if len(ends) > 1:
            history *= frame.present
        return Parts(history, start + slope * frame.trusted, profiles)

    def extend(self, remainder: Floats, steps: int) -> Floats:
        """The remainder's forecast: what the past leaves pending, spread by the response."""
        pending, response = self._filters
        parts: list[Floats] = []
        for done in range(0, steps, BLOCK):
            if parts:
                remainder = np.concatenate([remainder, parts[-1]], axis=2)[:, :, -self.span :]
            block = min(steps - done, BLOCK)
            own = np.ascontiguousarray(pending[:, :block, -remainder.shape[2] :])
            parts.append(remainder @ own.mT @ response[:, :block, :block])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)

    def response(self, steps: int) -> Floats:
        """How one innovation moves that step and the following ones: (n_members, n_steps)."""
        if steps <= BLOCK:
            return -self._filters[1][:, 0, :steps]
        return impulse_response(self.poles, self.zeros, self.periods, steps)

    @cached_property
    def _filters(self) -> tuple[Floats, Floats]:
        innovations = impulse_response(self.zeros, self.poles, self.periods, self.span + BLOCK)
        response = inverse_filter(innovations[:, :BLOCK])
        return hankel(innovations[:, :0:-1], BLOCK, self.span)[:, ::-1], -response

    @cached_property
    def _integrators(self) -> list[Callable[[Floats], Floats]]:
        """From the mean changes into each phase to the shrunken profile."""
        return list(map(profile_filter, self.gains, self.seasons))

    def _start(self, history: Floats, frame: Frame) -> Floats:
        """The starting level: the mean of the first rows, over the level's own memory."""
        rows, weights = self._settling
        if len(frame.lengths) == 1 and history.shape[2] >= weights.shape[1]:
            return history[:, :, : weights.shape[1]] @ weights
        sums: Floats = np.vecdot(history, frame.age < rows)[:, :, None]
        return sums / np.minimum(rows, frame.lengths)

    @cached_property
    def _settling(self) -> tuple[Floats, Floats]:
        rows = np.ceil(1 / (1 - self.poles[:, :1, None]))
        return rows, (np.arange(rows.max())[:, None] < rows) / rows

    @cached_property
    def _habits(self) -> Habits:
        drift = tuple(map(tuple, self.drift.tolist()))
        return Habits(self.seasons, tuple(self.memory.tolist()), drift)

    @cached_property
    def _is_curved(self) -> Ints:
        return np.minimum(self.scales, 1)

    @cached_property
    def _slices(self) -> tuple[slice | None, slice | None]:
        """The members that use the curved scale, and those of them with a straight trend."""
        if self.transform.name == "none":
            return None, None
        first, last = np.searchsorted(self.scales, [Scale.SEASONS, Scale.EVERYTHING]).tolist()
        return slice(first, None), slice(first, last)
