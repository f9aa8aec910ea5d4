"""The first stage: sorting series into cohorts, which take the same way through the others.

Series are sorted by their length, then by their seasons, then by the scale that suits them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Ints, slices
from quorumcast.basics.notices import Notice
from quorumcast.basics.records import Record
from quorumcast.committee.batch import Aligned, grouped, padded_width
from quorumcast.committee.diagnostics import Decision
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.prepare.cleaning import (
    cleaned_batch,
    cleaning_applies,
    fit_cleaner,
    from_launch,
)
from quorumcast.fitting.prepare.scales import curved_scales, suits_curved_scales
from quorumcast.fitting.prepare.seasons import Seasons, find_seasons, fits
from quorumcast.fitting.prepare.training_batch import TrainingBatch
from quorumcast.fitting.prepare.training_set import gather
from quorumcast.fitting.recipe import Recipe
from quorumcast.fitting.spec import FitSpec

MOST_ROWS = 60_000  # in one batch, which keeps its arrays near the processor's cache
# For constant targets: one smoother or one linear model, whatever the preset.
NOTHING_TO_LEARN = Recipe(lags=1, finalists=0, combiner="mean")

Records = Sequence[Record]  # of one series
Cohort = tuple[Ints, FitContext]  # some series, by their places among all


def cohorts(series: Sequence[Records], spec: FitSpec) -> Iterator[Cohort]:
    """Sort series into cohorts, each cleaned and with its seasons and its scale."""
    sets = [gather(records, spec.roles) for records in series]
    counts = [
        each.n_records if len(records) > 1 else 1
        for records, each in zip(series, sets, strict=True)
    ]
    if cleaning_applies(spec, 1):
        sets = [
            from_launch(each, spec) if n == 1 else each
            for each, n in zip(sets, counts, strict=True)
        ]
    widths = [padded_width(len(each)) for each in sets]
    for alike in grouped(width if counts[i] == 1 else -1 - i for i, width in enumerate(widths)):
        width, cleaning = widths[alike[0]], cleaning_applies(spec, counts[alike[0]])
        for part in slices(len(alike), width, MOST_ROWS):
            places = alike[part]
            batch = TrainingBatch.of([sets[i] for i in places], width)
            for some, context in _by_seasons(batch, [series[i] for i in places], spec, cleaning):
                for inner, cleaned in (
                    _cleaned(context)
                    if cleaning and not context.plant
                    else [(np.arange(len(some)), context)]
                ):
                    yield from (
                        (places[some][inner][own], each) for own, each in _by_scale(cleaned)
                    )


def _by_seasons(
    batch: TrainingBatch, series: Sequence[Records], spec: FitSpec, cleaning: bool
) -> Iterator[Cohort]:
    seasons, source = _seasons(batch, spec, cleaning)
    for some in grouped(seasons):
        own = seasons[some[0]]
        filled = _filled(batch.take(some), [series[i] for i in some], own)
        decisions = (Decision.of("seasons", seasons=own, source=source),)
        yield (
            some,
            FitContext(
                batch=filled,
                spec=spec,
                seasons=own,
                decisions=decisions,
                notices=_notices(filled, spec, own),
            ),
        )


def _cleaned(context: FitContext) -> Iterator[Cohort]:
    """With the rows that members are to learn from. Rare demand is parted from the rest."""
    cleaner, rare = fit_cleaner(context.batch, context.spec, context.seasons)
    for some in grouped(rare.tolist()):
        own, its = context.take(some), replace(cleaner, rare=bool(rare[some[0]])).take(some)
        batch, aside = cleaned_batch(own.batch, its)
        notices = list(own.notices)
        for series in np.flatnonzero(aside).tolist():
            message = f"rows set aside as one-offs or shocks, and not learned from: {aside[series]}"
            notices[series] += (Notice("set_aside", message),)
        yield some, replace(own, batch=batch, cleaner=its, notices=notices)


def _seasons(batch: TrainingBatch, spec: FitSpec, cleaning: bool) -> tuple[list[Seasons], str]:
    """Each series' seasons, and where they come from."""
    if spec.seasons is not None:
        longest = (batch.age.max(axis=1) + 1).tolist()
        return [tuple(m for m in spec.seasons if fits(m, rows)) for rows in longest], "given"
    if spec.recipe.lags is not None:
        return [()] * len(batch), "fixed_lags"
    if len(batch) == 1 and (training := batch.one(0)).n_records > 1:
        batch = TrainingBatch.of([longest_record := training.longest()], len(longest_record))
    found = find_seasons(batch, spec.season_hints, spec.slow)
    if cleaning and len(hidden := np.flatnonzero([not own for own in found])):
        # One wild row can hide a season. Cleaning first could instead erase the peaks of one.
        likely = tuple(m for m in spec.season_hints[:1] if fits(m, batch.width))
        rest = batch.take(hidden)
        cleaned = cleaned_batch(rest, fit_cleaner(rest, spec, likely)[0])[0]
        changed = np.flatnonzero((cleaned.values != rest.values).any(axis=(1, 2)))
        for series, own in zip(
            hidden[changed],
            find_seasons(cleaned.take(changed), spec.season_hints, spec.slow)
            if len(changed)
            else [],
            strict=True,
        ):
            found[series] = own
    return found, "found"


def _filled(batch: TrainingBatch, series: Sequence[Records], seasons: Seasons) -> TrainingBatch:
    """With gaps filled again, around the seasonal pattern."""
    gappy = np.flatnonzero(batch.observed.all(axis=2).sum(axis=1) < batch.lengths)
    if not seasons or not len(gappy):
        return batch
    values = batch.values.copy()
    again = [
        gather(series[index], batch.roles, seasons[-1]).values[-batch.lengths[index] :]
        for index in gappy.tolist()
    ]
    values[gappy] = Aligned.of(again, batch.width).values
    return replace(batch, values=values)


def _notices(batch: TrainingBatch, spec: FitSpec, seasons: Seasons) -> list[tuple[Notice, ...]]:
    notices: list[tuple[Notice, ...]] = [()] * len(batch)
    for season in (spec.seasons or ())[len(seasons) :]:
        for series, rows in enumerate((batch.age.max(axis=1) + 1).tolist()):
            message = f"season {season} was dropped: have {rows} rows, need {2 * season}"
            notices[series] += (Notice("season_dropped", message),)
    missing = batch.lengths * batch.values.shape[2] - batch.observed.sum(axis=(1, 2))
    for series in np.flatnonzero(missing).tolist():
        message = f"{missing[series]} missing values were interpolated, and are not used as targets"
        notices[series] += (Notice("missing_values", message),)
    for series, column in np.argwhere(batch.ranges[:, 0] == batch.ranges[:, 1]).tolist():
        target = column < len(spec.roles.targets)
        outcome = "and is forecast to stay so" if target else "so it has no effect"
        name, value = spec.roles.columns[column], batch.values[series, 0, column]
        message = f"{name!r} is always {value:g}, {outcome}"
        notices[series] += (Notice("constant_series" if target else "constant_input", message),)
    return notices


def _by_scale(context: FitContext) -> Iterator[Cohort]:
    """Part the series that are constant, and those that suit curved scales."""
    batch, spec = context.batch, context.spec
    constant = (context.usual[:, 0] == context.usual[:, 1]).all(axis=1)
    curved = suits_curved_scales(batch, max(context.seasons, default=1)) & ~constant
    curved &= (
        spec.recipe.transforms and not context.plant and context.n_targets == 1 and not context.rare
    )
    kinds = list(zip(constant.tolist(), curved.tolist(), strict=True))
    for some in grouped(kinds):
        own, (is_constant, is_curved) = context.take(some), kinds[some[0]]
        yield (
            some,
            replace(
                own,
                spec=replace(spec, recipe=NOTHING_TO_LEARN) if is_constant else spec,
                curved=curved_scales(own.batch) if is_curved else (),
            ),
        )
