"""Fitting many series at once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from quorumcast.committee.batch import grouped
from quorumcast.data.columns import Layout
from quorumcast.data.dataset import prepare
from quorumcast.data.series import Series
from quorumcast.data.table import Data
from quorumcast.data.time.frequency import Frequency, parse_frequency
from quorumcast.errors import QuorumcastError, SeriesTooShort
from quorumcast.fitting.candidates.triage import LONG
from quorumcast.fitting.checks import check_records
from quorumcast.fitting.pipeline import fit_committees
from quorumcast.fitting.prior import prior_committee
from quorumcast.fitting.recipe import PRESETS, recipe_for
from quorumcast.fitting.spec import FitSpec
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.header import Header
from quorumcast.options import FitOptions
from quorumcast.progress import Progress, share_of
from quorumcast.records import Roles

PART_ROWS = 200_000  # that smoothers are fitted to in the time that one series' networks take
_STAGES = ("generalisation", "components", "pruning", "decay", "combiner", "input_noise")


def prepare_for_fit(data: Data, options: FitOptions) -> tuple[Header, Sequence[Series]]:
    """A table's header, and those of its series that can be fitted. Raises if none can."""

    def check(series: Series, layout: Layout) -> None:
        check_records(series.records, spec_for(series, options, layout))

    dataset = prepare(data, options, check)
    return Header(options, dataset.layout, dataset.notices), dataset.series


def fit_batch(
    series: Sequence[Series], header: Header, progress: Progress | None = None
) -> list[FittedSeries | QuorumcastError]:
    """Each series with its committee, or the reason that it has none.

    `progress` hears the fraction done, and may raise to abort.
    """
    return _fit(
        series, [spec_for(each, header.options, header.layout) for each in series], progress
    )


def fit_newcomers(series: Sequence[Series], header: Header) -> list[FittedSeries | QuorumcastError]:
    """A quick fit of series that a model has not seen: smoothers alone, wherever those apply.

    There, one observation is enough.
    """
    specs = [_quick(spec_for(each, header.options, header.layout)) for each in series]
    outcomes = _fit(series, specs, None)
    for place, (each, spec, outcome) in enumerate(zip(series, specs, outcomes, strict=True)):
        if (
            isinstance(outcome, SeriesTooShort)
            and outcome.got
            and spec.suits_smoothers(len(each.records))
        ):
            outcomes[place] = FittedSeries(
                each, prior_committee(each.records, spec), 0, each.length
            )
    return outcomes


@lru_cache(maxsize=32)
def _quick(spec: FitSpec) -> FitSpec:
    return replace(spec, recipe=replace(PRESETS["fast"], networks="never"))


def _fit(
    series: Sequence[Series], specs: Sequence[FitSpec], progress: Progress | None
) -> list[FittedSeries | QuorumcastError]:
    outcomes: dict[int, FittedSeries | QuorumcastError] = {}
    for place, (each, spec) in enumerate(zip(series, specs, strict=True)):
        try:
            check_records(each.records, spec)
        except QuorumcastError as refusal:
            outcomes[place] = refusal
    accepted = np.array(
        [place for place in range(len(series)) if place not in outcomes], dtype=np.int64
    )
    groups = grouped(specs[place].season_hints for place in accepted)
    for index, group in enumerate(accepted[group] for group in groups):
        records, share = (
            [series[place].records for place in group],
            share_of(progress, index, len(groups)),
        )
        for places, committee in fit_committees(records, specs[group[0]], share):
            for seat, place in enumerate(group[places].tolist()):
                outcomes[place] = FittedSeries(series[place], committee, seat, series[place].length)
    return [outcomes[place] for place in range(len(series))]


def cut_by_work(series: Sequence[Series], header: Header) -> list[Sequence[Series]]:
    """Consecutive parts of about a second's work. Only the data and the options decide them."""
    networks = header.layout.roles.drivers or header.options.preset in ("best", "paper")
    parts, first, work = [], 0, 0
    for place, each in enumerate(series, start=1):
        work += PART_ROWS if networks or each.n_rows >= LONG else each.n_rows
        if work >= PART_ROWS or place == len(series):
            parts.append(series[first:place])
            first, work = place, 0
    return parts


def spec_for(series: Series, options: FitOptions, layout: Layout) -> FitSpec:
    """What the options ask of the pipeline for this series."""
    calendar = series.calendar
    return _task(options, layout.roles, calendar.frequency if calendar and calendar.dated else None)


@lru_cache(maxsize=32)
def _task(options: FitOptions, roles: Roles, frequency: Frequency | None) -> FitSpec:
    if frequency is None and options.freq:
        frequency = parse_frequency(options.freq)
    given = options.season_length
    lengths = (given,) if isinstance(given, int) else given
    return FitSpec(
        horizon=options.horizon,
        roles=roles,
        recipe=recipe_for(options.preset, **{stage: getattr(options, stage) for stage in _STAGES}),
        seasons=None if lengths is None else tuple(sorted(set(lengths) - {1})),
        season_hints=frequency.season_hints if frequency else (),
        floor=-math.inf if options.floor == "none" else options.floor,
        cap=options.cap,
        seed=options.seed,
    )
