"""The few constants with which histories are cleaned."""

from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints, masked_median, mean_and_variance
from quorumcast.committee.batch import Aligned
from quorumcast.committee.cleaning.cleaner import STRAIGHT, Cleaner
from quorumcast.committee.cleaning.lifecycle import IMPROBABLE, grain_of, launch_of
from quorumcast.committee.cleaning.returns import without_returns
from quorumcast.committee.cleaning.usual import least_scale, stray_zeros, usual_pattern
from quorumcast.committee.regressors import categories_of, regressors
from quorumcast.committee.transforms import Transform
from quorumcast.fitting.prepare.effects import input_effects
from quorumcast.fitting.prepare.training_batch import TrainingBatch
from quorumcast.fitting.prepare.training_set import TrainingSet
from quorumcast.fitting.spec import FitSpec

FEWEST_CYCLES, LONGEST_PATTERN = 4, 336  # for a longer season to give the usual pattern
# Within this many typical changes of zero, noise shrinks no more, so the scale is linear.
NOISY_NEAR_ZERO = 0.5
FEWEST_CLOSED, CLOSED_SHARE = 3, 0.99  # rows with one value of an input, and the zeros among them
WILD = 6  # median absolute changes, beyond which a change teaches nothing of an input
SMOOTH = 2.0  # a sign test's score
FEWEST_KEPT = 6  # rows
RARE = 0.5  # the share of open rows without a sale, beyond which demand is rare
# The same for whole numbers with a mean below so many, whose noise no symmetric shape can follow.
RARE_COUNTS, SMALL_COUNT = 0.15, 4
# A jump or a run of zeros is taken to last after two cycles, such as two weeks of days. A year is
# too long to wait for: then it lasts after three rows, and one more for each 13 in the year.
YEARLY_SEASONS, PATIENCE, ROWS_PER_PATIENCE = (2, 3, 4, 12, 26, 52, 53, 364, 365, 366), 3, 13


def cleaning_applies(spec: FitSpec, n_records: int) -> bool:
    """A plant's jumps are its answers, and the paper's method takes the data as they are."""
    return spec.recipe.smoothers and n_records == 1 and not spec.roles.controls


def from_launch(training: TrainingSet, spec: FitSpec) -> TrainingSet:
    """Without returns, and without the zeros before the first sale."""
    if not _zero_is_none(spec) or training.values[:, 0].min() > 0:
        return training
    values, seen = training.values.copy(), training.observed[None, :, 0]
    values[:, 0] = without_returns(values[None, :, 0], seen)[0]
    first = int(launch_of(values[None, :, 0], seen)[0]) if values[0, 0] == 0 else 0
    return replace(
        training,
        values=values[first:],
        observed=training.observed[first:],
        age=training.age[: len(training) - first],
    )


def plain_cleaner(batch: TrainingBatch, spec: FitSpec, seasons: tuple[int, ...]) -> Cleaner:
    """One that knows of no effects of the inputs, but that they may close a row."""
    categories = categories_of(spec.roles)
    drivers = regressors(batch.values, categories)
    patterns = [m for m in seasons if m <= LONGEST_PATTERN and FEWEST_CYCLES * m <= batch.width]
    first = tuple(patterns[-1:]) or seasons[:1]
    return Cleaner(
        seasons=(*first, *(m for m in seasons if m not in first)),
        patience=patience_for((*seasons, *spec.season_hints)),
        year=spec.year,
        scale=_scale(batch),
        categories=categories,
        effects=np.zeros(drivers.shape[:2]),
        closers=np.where(_zero_is_none(spec), _closers(batch, drivers), np.nan),
        smooth=np.zeros(len(batch), dtype=bool),
        zero_is_none=_zero_is_none(spec),
    )


def fit_cleaner(
    batch: TrainingBatch, spec: FitSpec, seasons: tuple[int, ...]
) -> tuple[Cleaner, Bools]:
    """The cleaner, and which series are rare demand, for which it must be told so."""
    (cleaner, rare), *others = (
        _fit_first(
            replace(batch, values=batch.values[:, :, k:], observed=batch.observed[:, :, k:]),
            spec,
            seasons,
        )
        for k in range(len(spec.roles.targets))
    )
    return replace(cleaner, others=tuple(other for other, _ in others)), rare


def _fit_first(
    batch: TrainingBatch, spec: FitSpec, seasons: tuple[int, ...]
) -> tuple[Cleaner, Bools]:
    cleaner, target = plain_cleaner(batch, spec, seasons), batch.values[:, :, 0]
    rows, life = cleaner.open_rows(batch.rows, batch.observed[:, :, 0], 0)
    known = batch.observed[:, :, 0] & ~life.closed & ~life.out
    idle = (known & (target == 0)).sum(axis=1)
    sold = known & (target > 0)
    size = mean_and_variance(target, sold)[0]
    counted = idle.any() and size < SMALL_COUNT * grain_of(target, sold)
    rare = (
        (idle > np.where(counted, RARE_COUNTS, RARE) * known.sum(axis=1))
        & (batch.ranges[:, 0, 0] == 0)
        & (batch.ranges[:, 1, 0] > 0)
    )
    if cleaner.effects.size:
        drivers, first = regressors(rows.values, cleaner.categories), cleaner.seasons[:1]
        typical = known & ~stray_zeros(target, known)
        levels, usable = cleaner.scale.apply(target)[:, None], typical[:, 1:] & typical[:, :-1]
        left = np.abs(input_effects(levels, drivers, usable, first)[1][:, 0])
        usable &= left <= WILD * masked_median(left, usable)[:, None]
        cleaner = replace(cleaner, effects=input_effects(levels, drivers, usable, first)[0][:, 0])
    return replace(cleaner, smooth=_smooth(cleaner, rows, known)), rare & cleaner.zero_is_none


def _smooth(cleaner: Cleaner, rows: Aligned, known: Bools) -> Bools:
    """Whether a change is clearly more often followed by one in the same direction."""
    levels = cleaner.levels(rows)
    changes = np.diff(levels - usual_pattern(levels, known, cleaner.season)[0])
    signs = np.sign(changes) * (known[:, 1:] & known[:, :-1])
    signs *= np.abs(changes) > least_scale(levels)[:, None]
    kept = signs[:, 1:] * signs[:, :-1]
    return np.asarray(kept.sum(axis=1) > SMOOTH * np.sqrt(np.abs(kept).sum(axis=1)))


def patience_for(seasons: tuple[int, ...]) -> int:
    """The rows after which a jump or a run of zeros is taken to last."""
    shortest = min(seasons, default=1)
    yearly = shortest == 1 or shortest in YEARLY_SEASONS
    return PATIENCE + shortest // ROWS_PER_PATIENCE if yearly else 2 * shortest


def _zero_is_none(spec: FitSpec) -> bool:
    return not spec.floor and len(spec.roles.targets) == 1


def _scale(batch: TrainingBatch) -> Transform:
    target, (lowest, highest) = batch.values[:, :, 0], batch.ranges[:, :, 0].T
    changes = np.abs(np.diff(target, prepend=target[:, :1]))
    units = NOISY_NEAR_ZERO * masked_median(changes, changes > 0)
    linear = STRAIGHT * np.maximum(-lowest, highest) + 1e-100
    return Transform("log", tuple(np.where((lowest < 0) | (units == 0), linear, units).tolist()))


def _closers(batch: TrainingBatch, drivers: Floats) -> Floats:
    """For each regressor, 0 or 1 if the target is zero whenever it has that value."""
    observed = batch.observed[:, None, :, 0]
    zeros = observed & (batch.values[:, None, :, 0] == 0)
    closers = np.full(drivers.shape[:2], np.nan)
    for value in (0.0, 1.0):
        rows, idle = (((drivers == value) & each).sum(axis=2) for each in (observed, zeros))
        rate = (zeros.sum(axis=2) - idle + 0.5) / (observed.sum(axis=2) - rows + 1)
        clear = (rows >= FEWEST_CLOSED) & (rows * np.log(rate) < np.log(IMPROBABLE)) & (rate < RARE)
        closers[clear & (idle >= CLOSED_SHARE * rows) & (batch.ranges[:, :1, 0] == 0)] = value
    return closers


def cleaned_batch(batch: TrainingBatch, cleaner: Cleaner) -> tuple[TrainingBatch, Ints]:
    """The batch as it is learned from, and how many rows of each series are one-offs or shocks.

    What was set aside is not observed any more, unless too little else would be.
    """
    observed = batch.observed.copy()
    targets = observed[:, :, : len(batch.roles.targets)]
    cleaned = cleaner.clean(batch.rows, targets)
    ignored = (cleaned.odd | cleaned.lifecycle.closed | cleaned.lifecycle.out)[:, :, None]
    enough = (targets & ~ignored).sum(axis=1, keepdims=True) >= FEWEST_KEPT
    targets &= ~(ignored & enough)
    aside = cleaned.odd.sum(axis=1) - cleaned.lifecycle.ended
    return replace(batch, values=cleaned.rows.values, observed=observed), aside
