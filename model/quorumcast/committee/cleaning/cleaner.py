"""Cleaning a history: at a fit, after an append, and when it is sent with a request."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints, mean_and_variance
from quorumcast.committee.batch import Aligned, Batched, pick
from quorumcast.committee.cleaning.events import Events, find_events
from quorumcast.committee.cleaning.life import Life, read_life
from quorumcast.committee.cleaning.usual import bridged
from quorumcast.committee.regressors import categories_of, regressors, sources
from quorumcast.committee.transforms import Transform
from quorumcast.records import Roles
from quorumcast.stored import Section, Tree, require

BEYOND = 0.1  # of the range of the rows that are kept: how far outside it a bridge may go


class Cleaned(NamedTuple):
    """
    rows: as the members are to read them. given: (n_series, n_rows), the target as it was
    ignored: (n_series, n_rows), the rows whose targets were replaced
    odd: those of them that were not closed and not before the launch
    zero: (n_series, n_steps), the chance that a step is closed, out of stock or after the end
    doubt: (n_series, n_targets), on each one's scale: the error if the last rows were misread
    launch, step, ended: (n_series,), as in `Life` and `Events`
    """

    rows: Aligned
    given: Floats
    ignored: Bools
    odd: Bools
    zero: Floats
    doubt: Floats
    launch: Ints
    step: Ints
    ended: Ints


@dataclass(frozen=True, kw_only=True)
class Cleaner(Batched):
    """Everything but these few constants is read from the history at hand.

    seasons: the first gives the usual pattern; a peak that recurs with any of them is no one-off
    scale: on which effects add and the noise is about even
    effects: (n_series, n_regressors), on that scale
    closers: likewise, the value of a regressor at which the target is always zero, or NaN
    patience, year, smooth: as for `find_events`
    zero_is_none: whether a zero may mean that nothing could be sold
    rare: whether many rows are zero. Members then forecast how often there is a sale.
    others: one for each further target
    """

    BY_SERIES = ("scale", "effects", "closers", "smooth", "others")

    seasons: tuple[int, ...]
    patience: int
    year: int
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

    def levels(self, rows: Aligned) -> tuple[Floats, Floats]:
        """(n_series, n_rows), on its scale: the target without the inputs' effects, and those."""
        past = rows.values[:, : rows.end]
        driven = np.vecmat(self.effects, regressors(past, self.categories))
        return self.scale.apply(past[:, :, 0]) - driven, driven

    def shut(self, values: Floats) -> Bools:
        """(n_series, n_rows): the rows that an input closes."""
        return np.asarray(
            (regressors(values, self.categories) == self.closers[:, :, None]).any(axis=1)
        )

    def life(self, rows: Aligned, steps: int) -> Life:
        target, present = rows.values[:, : rows.end, 0], rows.present
        zeros = (
            (target == 0) & present & (target.min(axis=1, keepdims=True) == 0) & self.zero_is_none
        )
        shut = np.zeros((len(target), rows.end + steps), dtype=bool)
        if self.closers.size:
            shut[:, : rows.values.shape[1]] = self.shut(rows.values)
        if zeros.any():
            return read_life(zeros, present, shut, self.season, self.patience)
        return Life(zeros, zeros, rows.starts, 0 * rows.starts, 1.0 * shut[:, rows.end :])

    def clean(self, rows: Aligned, steps: int) -> Cleaned:
        """With several targets, a row counts as set aside if it is in any of them."""
        cleaned = self._clean_first(rows, steps)
        for column, other in enumerate(self.others, start=1):
            own = other.clean(rows._replace(values=rows.values[:, :, column:]), steps)
            cleaned.rows.values[:, :, column] = own.rows.values[:, :, 0]
            cleaned = cleaned._replace(
                ignored=cleaned.ignored | own.ignored,
                odd=cleaned.odd | own.odd,
                doubt=np.hstack([cleaned.doubt, own.doubt]),
                step=np.maximum(cleaned.step, own.step),
            )
        return cleaned

    def other_reading(self, point: Floats, doubt: Floats) -> Floats:
        """The forecast `point` (n_series, n_steps, n_targets), if the last rows were misread."""
        moved = [
            own.scale.undo(own.scale.apply(point[:, :, target]) + doubt[:, target, None])
            for target, own in enumerate((self, *self.others))
        ]
        return np.stack(moved, axis=2)

    def _clean_first(self, rows: Aligned, steps: int) -> Cleaned:
        life, target = self.life(rows, steps), rows.values[:, : rows.end, 0]
        known = rows.present & ~life.closed & ~life.out
        if self.rare:
            sold = (target > 0) & known
            cleaned = (
                bridged(sold.astype(np.float64), known)
                * mean_and_variance(target, sold)[0][:, None]
            )
            events = Events.none(cleaned)
        else:
            levels, driven = self.levels(rows)
            events = find_events(levels, known, self.seasons, self.patience, self.smooth, self.year)
            kept = known & ~events.odd
            changed = ~kept | (np.arange(rows.end) < events.step[:, None])
            restored = self.scale.undo(_near_the_rest(events.levels, kept) + driven)
            floor = np.where(target.min(axis=1, keepdims=True) < 0, -np.inf, 0)
            cleaned = np.where(changed, np.maximum(restored, floor), target)
        values = rows.values.copy()
        values[:, : rows.end, 0] = np.where(
            rows.present, cleaned, pick(cleaned, rows.starts)[:, None]
        )
        odd = events.odd | (life.out & (np.arange(rows.end) >= life.launch[:, None]))
        ignored = events.odd | life.out | life.closed
        return Cleaned(
            rows._replace(values=values),
            target,
            ignored,
            odd,
            life.zero,
            events.doubt[:, None],
            life.launch,
            events.step,
            life.ended,
        )

    def to_stored(self) -> Tree:
        return {
            "seasons": self.seasons,
            "patience": self.patience,
            "year": self.year,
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
            seasons=stored.value("seasons", tuple[int, ...]),
            patience=stored.value("patience", int),
            year=stored.value("year", int),
            scale=Transform.from_stored(stored.section("scale"), n_series),
            categories=categories,
            effects=stored.floats("effects", *shape),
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
