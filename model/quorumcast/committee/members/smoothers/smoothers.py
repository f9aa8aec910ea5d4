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
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Floats, Ints, slices
from quorumcast.basics.records import Roles
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.batch import Aligned, Batched, pick
from quorumcast.committee.members.protocol import Cells
from quorumcast.committee.members.smoothers.filters import (
    hankel,
    impulse_response,
    profile_filter,
    toeplitz,
)
from quorumcast.committee.members.smoothers.row_weights import Settings, row_weights
from quorumcast.committee.members.smoothers.windows import (
    carried_slope,
    mean_changes,
    windows_before,
)
from quorumcast.committee.regressors import categories_of, regressors, sources
from quorumcast.committee.transforms import Transform

BLOCK = 24  # steps forecast by one product
CACHED_VALUES = 80_000  # in the windows that are worked on at once, to fit the processor's cache


class Scale(IntEnum):
    """What a smoother does on the curved scale, where effects multiply."""

    NOTHING = 0
    SEASONS = 1  # and the inputs' effect; the trend is straight
    EVERYTHING = 2


class Parts(NamedTuple):
    """A history split up: the remainder of its rows, and its line and profiles in the steps.

    Each is (n_series, n_members, n_origins, ·).
    """

    remainder: Floats
    line: Floats
    profiles: list[Floats]  # one for each season


@dataclass(frozen=True, kw_only=True)
class Smoothers(Batched):
    """Some exponential smoothers, each in its own style, for each series of a batch.

    Members are in the order of their `scales`. What is fitted is (n_series, n_members, ·).

    zeros, poles: a and b of the factors: level, trend, error, then the seasons
    gains: for each season, the share of each harmonic of its profile that is kept
    effects: for each unit of each regressor, which the known drivers and their `categories` give
    memory: (n_members,), the weight of a cycle in the profile, relative to the next one
    drift: (n_members, 2), the shares of the mean change and of the least-squares slope
    span: the most rows of history that are read
    """

    TAG: ClassVar[str] = "smoothers"
    BY_SERIES = ("transform", "zeros", "poles", "gains", "effects")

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
    categories: tuple[int, ...] = ()
    span: int

    kind = "smoother"
    depth = 0
    recursive = False

    @property
    def periods(self) -> tuple[int, ...]:
        return (1, 1, 1, *self.seasons)

    def only(self, members: Ints) -> "Smoothers":
        return replace(
            self,
            names=tuple(self.names[index] for index in members),
            scales=self.scales[members],
            zeros=self.zeros[:, members],
            poles=self.poles[:, members],
            gains=tuple(gains[:, members] for gains in self.gains),
            memory=self.memory[members],
            drift=self.drift[members],
            effects=self.effects[:, members],
        )

    def forecast(self, rows: Aligned, origins: Ints, steps: int) -> Floats:
        (count, n_origins), members = origins.shape, len(self.names)
        ahead = np.empty((count, members, n_origins, steps))
        window, reach = members * min(rows.end, self.span), rows.end + steps
        for series in slices(count, n_origins * window, CACHED_VALUES):
            own = self
            if len(self.zeros) > 1:
                # Its filters are made for this call, and no longer than needed.
                own = replace(self.take(np.arange(count)[series]), span=min(self.span, reach))
            part = rows.take(series)
            levels, driven = own.levels(part.values)
            for some in slices(n_origins, window, CACHED_VALUES * 4):
                at = origins[series, some]
                ahead[series, :, some] = own._carry_on(part, levels, driven, at, steps)
        return ahead[:, :, None, :, :, None]

    def _carry_on(
        self, rows: Aligned, levels: Floats, driven: Floats | None, origins: Ints, steps: int
    ) -> Floats:
        remainder, line, profiles = self.decompose(rows, levels, origins, steps)
        ahead = line + self.extend(remainder, steps)
        curved, straight = self._slices
        if straight:
            ahead[:, straight] = self.transform.apply(ahead[:, straight])
        for profile in profiles:
            ahead += profile
        if driven is not None:
            at = np.minimum(origins[:, :, None] + np.arange(steps), driven.shape[2] - 1)
            ahead += np.moveaxis(pick(driven.mT, at), 3, 1)
        if curved:
            ahead[:, curved] = self.transform.undo(ahead[:, curved])
        return ahead

    def levels(self, values: Floats) -> tuple[Floats, Floats | None]:
        """The target less the inputs' effect, and that effect: (n_series, n_members, n_rows)."""
        target = values[:, None, :, 0]
        both = np.concatenate([target, self.transform.apply(target)], axis=1)
        levels = both.take(self._is_curved, axis=1)
        if not self.effects.size:
            return levels, None
        driven = self.effects @ regressors(values, self.categories)
        return levels - driven, driven

    def decompose(self, rows: Aligned, levels: Floats, origins: Ints, steps: int) -> Parts:
        """Split the rows before each origin, and carry the line and the profiles on."""
        width = min(rows.end, self.span)
        lengths = np.minimum(origins - rows.starts[:, None], width)
        weighting = row_weights(lengths, width, steps, self._settings)
        history = windows_before(levels, origins, width)
        profiles = []
        for phases, integrate in zip(weighting.seasons, self._integrators, strict=True):
            profile = integrate(mean_changes(history, weighting, phases))
            history -= profile.take(phases.of_past, axis=3)
            profiles.append(profile.take(phases.of_steps, axis=3))
        if straight := self._slices[1]:
            history[:, straight] = self.transform.undo(history[:, straight])
        slope = carried_slope(history, weighting)
        history -= slope * weighting.time
        # The starting level is the mean of the first rows, over the level's own memory.
        start = np.vecdot(history, weighting.age < self._settling)[..., None]
        start /= np.minimum(self._settling, weighting.lengths)
        history -= start
        history *= weighting.present
        return Parts(history, start + slope * weighting.trusted, profiles)

    def extend(self, remainder: Floats, steps: int) -> Floats:
        """The remainder's forecast: what the past leaves pending, spread by the response."""
        pending, response = self._filters
        parts: list[Floats] = []
        for done in range(0, steps, BLOCK):
            if parts:
                remainder = np.concatenate([remainder, parts[-1]], axis=3)[..., -self.span :]
            count = min(BLOCK, steps - done)
            own = pending[:, :, None, :count, -remainder.shape[3] :]
            parts.append(np.vecdot(own, remainder[..., None, :]) @ response[..., :count, :count])
        return np.concatenate(parts, axis=3)

    def response(self, steps: int) -> Floats:
        """How an innovation moves its step and the later ones: (n_series, n_members, n_steps)."""
        return impulse_response(self.poles, self.zeros, self.periods, steps)

    @property
    def slopes(self) -> Floats:
        """One series' effects for each unit of each known driver, and zero for text."""
        drivers, codes = sources(self.categories)
        slopes = np.zeros((len(self.names), len(self.categories)))
        slopes[:, drivers[codes < 0]] = self.effects[0][:, codes < 0]
        return slopes

    def respond(self, values: Floats, origin: int) -> "_Run":
        rows = Aligned.whole(values, origin)
        return _Run(
            self,
            self.forecast(rows, rows.origin, len(values) - origin)[0, :, :, 0],
            values.shape[1],
        )

    def settings(self, member: int, roles: Roles, in_full: bool) -> dict[str, Any]:
        return {
            "transform": self.transform.name if self.scales[member] else "none",
            "level_smoothing": 1 - self.poles[0, member, 0],
            "input_effects": {
                name: effect
                for name, effect, count in zip(
                    roles.known, self.slopes[member], self.categories, strict=False
                )
                if not count
            },
        }

    def to_stored(self) -> Tree:
        return {
            "names": self.names,
            "transform": self.transform.to_stored(),
            "scales": self.scales,
            "seasons": self.seasons,
            "zeros": self.zeros,
            "poles": self.poles,
            "gains": {str(m): gains for m, gains in zip(self.seasons, self.gains, strict=True)},
            "memory": self.memory,
            "drift": self.drift,
            "effects": self.effects,
            "span": self.span,
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, roles: Roles) -> Self:
        names = stored.value("names", tuple[str, ...])
        seasons = stored.counts("seasons", least=2)
        shape, gains = (n_series, len(names)), stored.section("gains")
        return cls(
            names=names,
            transform=Transform.from_stored(stored.section("transform"), n_series),
            scales=stored.ints("scales", len(names)),
            seasons=seasons,
            zeros=stored.finite("zeros", *shape, 3 + len(seasons), least=-1, most=1),
            poles=stored.finite("poles", *shape, 3 + len(seasons), least=-1, most=0.9999),
            gains=tuple(gains.finite(str(season), *shape, season // 2 + 1) for season in seasons),
            memory=stored.finite("memory", len(names), least=0, most=1),
            drift=stored.finite("drift", len(names), 2),
            effects=stored.finite("effects", *shape, len(sources(categories_of(roles))[0])),
            categories=categories_of(roles),
            span=stored.count("span", least=1),
        )

    @cached_property
    def _filters(self) -> tuple[Floats, Floats]:
        innovations = impulse_response(self.zeros, self.poles, self.periods, self.span + BLOCK)
        pending = hankel(innovations[..., :0:-1], BLOCK, self.span)[..., ::-1, :]
        return pending, toeplitz(-self.response(BLOCK))

    @cached_property
    def _integrators(self) -> list[Callable[[Floats], Floats]]:
        """From the mean changes into each phase to the shrunken profile."""
        return list(map(profile_filter, self.gains, self.seasons))

    @cached_property
    def _settling(self) -> Floats:
        return np.ceil(1 / (1 - self.poles[:, :, :1, None]))

    @cached_property
    def _settings(self) -> Settings:
        drift = tuple(map(tuple, self.drift.tolist()))
        return Settings(self.seasons, tuple(self.memory.tolist()), drift)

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


@dataclass(frozen=True)
class _Run:
    """An input moves a smoother in its own row alone."""

    group: Smoothers
    outputs: Floats
    n_columns: int

    def add_jacobian(self, total: Floats, weights: Floats, cells: Cells) -> None:
        slopes = self.group.transform.slope(self.outputs[:, 0, :, 0])
        gains = weights[:, :, 0] / np.where(self.group.scales[:, None] > 0, slopes, 1)
        effects = self.group.slopes[:, cells.columns - self.n_columns]
        rows = np.arange(cells.rows)
        total[rows + cells.first, 0, rows] += (gains.T @ effects)[rows + cells.first]
