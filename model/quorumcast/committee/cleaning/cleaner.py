"""Cleaning a history: at a fit, after an append, and when it is sent with a request."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, mean_and_variance
from quorumcast.basics.records import Roles
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.batch import Aligned, Batched, pick
from quorumcast.committee.cleaning.events import Events, LevelShift, find_events
from quorumcast.committee.cleaning.lifecycle import Cycles, Lifecycle, read_lifecycle
from quorumcast.committee.cleaning.returns import without_returns
from quorumcast.committee.cleaning.usual import bridged, stray_zeros
from quorumcast.committee.distribution import within
from quorumcast.committee.regressors import categories_of, regressors, sources
from quorumcast.committee.transforms import Transform

BEYOND = 0.1  # A bridge may leave the range of the rows that are kept by this share of it.
STRAIGHT = 1e6  # With a unit of so many times the values, the scale is straight throughout.


class Cleaned(NamedTuple):
    """A batch of histories after cleaning, and what was found in them.

    cleaner: with the scale that these histories were read on
    rows: with every row that is not `kept` bridged, and all before a step moved to the new level
    given: (n_series, n_rows), the target as it was, but for its returns
    kept: likewise, the rows that have a value which is believed
    odd: likewise, the one-offs, shocks and stock-outs
    rest: likewise, on the cleaner's scale, what the usual pattern and the inputs leave of `given`
    level_risk: (n_series, n_targets), on each one's scale, the error if the last rows were misread
    """

    cleaner: "Cleaner"
    rows: Aligned
    given: Floats
    kept: Bools
    odd: Bools
    rest: Floats
    level_risk: Floats
    steps: list[LevelShift]
    lifecycle: Lifecycle


@dataclass(frozen=True, kw_only=True)
class Cleaner(Batched):
    """The few fitted constants of cleaning. Everything else is read from the history at hand.

    seasons: the first gives the usual pattern; a peak that recurs with any of them is no one-off
    patience: the rows after which a jump or a run of zeros is taken to last
    year: its rows, which need not be whole; 0 if it is unknown
    scale: on which effects add and the noise is about even
    effects: (n_series, n_regressors), on that scale
    closers: likewise, the value of a regressor at which the target is always zero, or NaN
    smooth: (n_series,), whether changes tend to go on, so that a steep stretch is no jump
    zero_is_none: whether a zero may mean that nothing could be sold
    rare: whether many rows are zero. Members then forecast how often there is a sale.
    others: one for each further target
    """

    BY_SERIES = ("scale", "effects", "closers", "smooth", "others")

    seasons: tuple[int, ...]
    patience: int
    year: float
    scale: Transform
    categories: tuple[int, ...]
    effects: Floats
    closers: Floats
    smooth: Bools
    zero_is_none: bool
    rare: bool = False
    others: tuple["Cleaner", ...] = ()

    @property
    def season(self) -> int:
        return self.seasons[0] if self.seasons else 1

    @property
    def cycles(self) -> Cycles:
        return Cycles(self.season, self.year, self.patience)

    def driven(self, values: Floats) -> Floats:
        """(n_series, n_rows): what the inputs among `values` add to the target, on its scale."""
        return np.asarray(np.vecmat(self.effects, regressors(values, self.categories)))

    def levels(self, rows: Aligned) -> Floats:
        """(n_series, n_rows): the target on its scale, without the inputs' effects."""
        past = rows.values[:, : rows.end]
        return self.scale.apply(past[:, :, 0]) - self.driven(past)

    def open_rows(self, rows: Aligned, seen: Bools, steps: int) -> tuple[Aligned, Lifecycle]:
        """A copy of the rows without returns, and what their zeros mean.

        The inputs of a row on which nothing could be sold, such as a price of zero, say nothing
        about demand. They are replaced by those of the last open row.
        """
        values, end = rows.values.copy(), rows.end
        shut = np.zeros((len(values), end + steps), dtype=bool)
        if self.zero_is_none:
            values[:, :end, 0] = without_returns(values[:, :end, 0], seen)
        if self.closers.size:
            closing = regressors(values, self.categories) == self.closers[:, :, None]
            shut[:, : values.shape[1]] = closing.any(axis=1)
        target = values[:, :end, 0] if self.zero_is_none else np.ones(seen.shape)
        lifecycle = read_lifecycle(target, seen, shut, self.cycles)
        if self.categories:
            ahead = np.maximum(lifecycle.closed_ahead, lifecycle.out_ahead)[
                :, : values.shape[1] - end
            ]
            before = np.arange(end) < lifecycle.launch[:, None]
            # An open step that is only likely to be zero still has its own inputs.
            usable = ~np.hstack([lifecycle.closed | lifecycle.out | before, ahead == 1])
            latest = np.maximum.accumulate(usable * np.arange(usable.shape[1]), axis=1)
            source = np.maximum(latest, usable.argmax(axis=1)[:, None])
            inputs = pick(values[:, :, -len(self.categories) :], source)
            # Nor may the inputs of a row without a target pass for experience.
            met = (usable[:, :end] & seen)[:, :, None] | (seen.sum(axis=1) == 0)[:, None, None]
            past, first = inputs[:, :end], pick(inputs, met.argmax(axis=1))
            tried = np.where(met, past, first)
            past[:] = past.clip(tried.min(axis=1)[:, None], tried.max(axis=1)[:, None])
            values[:, :, -len(self.categories) :] = inputs
        return rows._replace(values=values), lifecycle

    def clean(
        self, rows: Aligned, seen: Bools, steps: int = 0, limits: Floats | None = None
    ) -> Cleaned:
        """Clean the rows that were `seen`, (n_series, n_rows, n_targets), and bridge the others.

        limits: (n_series, 2, n_columns), beyond which an input has no further effect
        With several targets, a row counts as set aside if it is in any of them.
        """
        cleaned = self._clean_first(rows, seen[:, :, 0], steps, limits)
        for column, other in enumerate(self.others, start=1):
            shifted = rows._replace(values=rows.values[:, :, column:])
            own_limits = None if limits is None else limits[:, :, column:]
            own = other.clean(shifted, seen[:, :, column:], steps, own_limits)
            cleaned.rows.values[:, :, column] = own.rows.values[:, :, 0]
            cleaned = cleaned._replace(
                odd=cleaned.odd | own.odd,
                level_risk=np.hstack([cleaned.level_risk, own.level_risk]),
                steps=cleaned.steps + own.steps,
            )
        return cleaned._replace(kept=cleaned.kept & ~cleaned.odd)

    def moved(self, values: Floats, distances: Floats) -> Floats:
        """`values` (n_series, n_steps, n_targets), moved by `distances` on each target's scale."""
        moved = [
            own.scale.undo(own.scale.apply(values[:, :, target]) + distances[:, :, target])
            for target, own in enumerate((self, *self.others))
        ]
        return np.stack(moved, axis=2)

    def _clean_first(
        self, rows: Aligned, seen: Bools, steps: int, limits: Floats | None
    ) -> Cleaned:
        rows, lifecycle = self.open_rows(rows, seen, steps)
        past = rows.values[:, : rows.end]
        target, known = past[:, :, 0].copy(), seen & ~lifecycle.closed & ~lifecycle.out
        cleaner = self._suited_to(target)
        if self.rare:
            sold = (target > 0) & known
            cleaned = (
                bridged(sold.astype(np.float64), known)
                * mean_and_variance(target, sold)[0][:, None]
            )
            events = Events.none(cleaned)
        else:
            driven = cleaner.driven(past if limits is None else within(past, limits))
            levels = cleaner.scale.apply(target) - driven
            stray = stray_zeros(target, known)
            events = find_events(levels, known, stray, self.seasons, self.cycles, self.smooth)
            kept = known & ~events.odd
            restored = cleaner.scale.undo(_near_the_rest(events.levels, kept) + driven)
            floor = np.where(target.min(axis=1, keepdims=True) < 0, -np.inf, 0)
            cleaned = np.where(events.changed | ~known, np.maximum(restored, floor), target)
            cleaned = _near_the_rest(cleaned, kept)
        past[:, :, 0] = np.where(rows.present, cleaned, pick(cleaned, rows.starts)[:, None])
        odd = events.odd | (lifecycle.out & (np.arange(rows.end) >= lifecycle.launch[:, None]))
        level_risk = events.level_risk[:, None]
        return Cleaned(
            cleaner, rows, target, known, odd, events.rest, level_risk, events.steps, lifecycle
        )

    def _suited_to(self, target: Floats) -> "Cleaner":
        """On a straight scale for the series that have turned negative since their training."""
        if target.min() >= 0:
            return self
        size, units = np.abs(target).mean(axis=1), np.broadcast_to(self.scale.units, len(target))
        straight = np.where(target.min(axis=1) < 0, np.maximum(STRAIGHT * size, units), units)
        slopes = np.hypot(units, size) / np.hypot(straight, size)
        scale = Transform("log", tuple(straight.tolist()))
        return replace(self, scale=scale, effects=self.effects * slopes[:, None])

    def to_stored(self) -> Tree:
        return {
            "seasons": self.seasons,
            "patience": self.patience,
            "year": float(self.year),
            "scale": self.scale.to_stored(),
            "effects": self.effects,
            "closers": self.closers,
            "smooth": self.smooth,
            "zero_is_none": self.zero_is_none,
            "rare": self.rare,
            "others": [other.to_stored() for other in self.others],
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, roles: Roles) -> Self:
        categories = categories_of(roles)
        shape, others = (n_series, len(sources(categories)[0])), stored.sections("others")
        require(len(others) == len(roles.targets) - 1, "a target has no cleaner")
        alone = replace(roles, targets=roles.targets[:1])
        return cls(
            seasons=stored.counts("seasons", least=2),
            patience=stored.count("patience", least=1),
            year=stored.number("year", 0, 366),
            scale=Transform.from_stored(stored.section("scale"), n_series),
            categories=categories,
            effects=stored.finite("effects", *shape),
            closers=stored.floats("closers", *shape),
            smooth=stored.bools("smooth", n_series),
            zero_is_none=stored.value("zero_is_none", bool),
            rare=stored.value("rare", bool),
            others=tuple(cls.from_stored(other, n_series, alone) for other in others),
        )


def _near_the_rest(levels: Floats, kept: Bools) -> Floats:
    """A drift that few rows showed must not carry a long bridge far from the rows that are kept."""
    if kept.all():
        return levels
    others = np.where(kept, levels, pick(levels, kept.argmax(axis=1))[:, None])
    low, high = others.min(axis=1, keepdims=True), others.max(axis=1, keepdims=True)
    margin = BEYOND * (high - low)
    return np.asarray(np.minimum(np.maximum(levels, low - margin), high + margin))
