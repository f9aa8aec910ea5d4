"""Fitting many series at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from quorumcast.basics.batches import cut_by_size
from quorumcast.basics.notices import Notice
from quorumcast.basics.progress import Progress, share_of
from quorumcast.committee.batch import grouped
from quorumcast.data.columns import Layout
from quorumcast.data.dataset import prepare
from quorumcast.data.series import Series
from quorumcast.data.table import Data, as_table
from quorumcast.errors import QuorumcastError, SeriesTooShort
from quorumcast.fitting.candidates.triage import LONG
from quorumcast.fitting.checks import check_pretrained, check_records
from quorumcast.fitting.holiday_notices import check_holidays, holiday_notices
from quorumcast.fitting.pipeline import fit_committees
from quorumcast.fitting.prior import just_launched, prior_committee
from quorumcast.fitting.recipe import PRESETS
from quorumcast.fitting.sampling import MIN_ROWS, may_share, sample_for
from quorumcast.fitting.spec import STAGES, FitSpec, spec_for
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.forecasting.shared import Shared
from quorumcast.forecasting.structure import check_hierarchy
from quorumcast.options import FitOptions
from quorumcast.options.header import Header

# Smoothers are fitted to this many rows in about a second, as long as one series' networks take.
PART_ROWS = 200_000
YEAR_OF_DAYS = 250  # rows, from which a season on daily rows is the year

Outcomes = list[FittedSeries | QuorumcastError]


_NO_PRETRAINED = Notice(
    "pretrained_ignored",
    "`pretrained` has no effect: it is weighed on held-out rows, which needs a series of "
    f"{MIN_ROWS} rows that varies",
)


def prepare_for_fit(data: Data, options: FitOptions) -> tuple[Header, Sequence[Series]]:
    """A table's header, and those of its series that can be fitted. Raises if none can.

    A series with only a few rows stays, if the others can teach shared forecasters to forecast it.
    """
    table, short = as_table(data), list[Series]()

    def strict(series: Series, layout: Layout) -> None:
        check_records(series.records, spec_for(series, options, layout))

    def lenient(series: Series, layout: Layout) -> None:
        try:
            strict(series, layout)
        except SeriesTooShort as refusal:
            if not (refusal.got and may_share(series, options, layout.roles)):
                raise
            short.append(series)

    dataset = prepare(table, options, lenient)
    header = Header(options, dataset.layout, dataset.notices)
    check_pretrained(header)
    if options.holidays:
        check_holidays(dataset.series, header)
    if short or options.holidays or options.pretrained:
        sample = sample_for(dataset.series, header)
        unused = holiday_notices(sample) if options.holidays else ()
        if sample is None:
            dataset = prepare(table, options, strict) if short else dataset
            unused += (_NO_PRETRAINED,) * options.pretrained
        header = Header(options, dataset.layout, dataset.notices + unused)
    if options.hierarchy:
        check_hierarchy(dataset.series, header)
    return header, dataset.series


def _has_a_level(series: Series, spec: FitSpec, refusal: SeriesTooShort) -> bool:
    return bool(refusal.got) and spec.suits_smoothers(len(series.records))


def fit_batch(
    series: Sequence[Series],
    header: Header,
    progress: Progress | None = None,
    shared: Shared | None = None,
) -> Outcomes:
    """Each series with its local ensemble, or why it has none.

    `progress` hears the fraction done, and may raise to abort.
    """
    specs = [spec_for(each, header.options, header.layout) for each in series]
    if shared is None:
        return _fit(series, specs, progress)
    usual = not wants_own_networks(header.options)
    specs = [
        _beside_shared(spec, shared.own_networks) if usual and shared.serves(each) else spec
        for each, spec in zip(series, specs, strict=True)
    ]
    return _with_shared(_with_levels(series, specs, _fit(series, specs, progress)), shared)


def fit_own(
    series: Sequence[Series], header: Header, networks: bool, progress: Progress | None
) -> Outcomes:
    """The members beside shared forecasters, with or without networks of their own."""
    specs = [spec_for(each, header.options, header.layout) for each in series]
    return _fit(series, [_beside_shared(spec, networks) for spec in specs], progress)


def wants_own_networks(options: FitOptions) -> bool:
    """Whether the options say how each series' networks are to be made."""
    return any(getattr(options, stage) is not None for stage in STAGES)


@lru_cache(maxsize=64)
def _beside_shared(spec: FitSpec, networks: bool) -> FitSpec:
    """The calendar knows the year better than a season of 365 rows does."""
    hints = spec.season_hints
    yearly = len(hints) == 2 and hints[0] <= 7 and YEAR_OF_DAYS <= hints[1] <= 366
    recipe = spec.recipe if networks else replace(spec.recipe, networks="shared")
    hints = hints[:1] if yearly else hints
    return replace(spec, recipe=recipe, season_hints=hints, beside_shared=True)


def fit_newcomers(
    series: Sequence[Series], header: Header, shared: Shared | None = None
) -> Outcomes:
    """A quick fit of series that a model has not seen: smoothers, and its `shared` networks.

    Wherever smoothers apply, one observation is enough.
    """
    specs = [_quick(spec_for(each, header.options, header.layout)) for each in series]
    outcomes = _with_levels(series, specs, _fit(series, specs, None))
    return _with_shared(outcomes, shared, provisional=True)


def _with_levels(
    series: Sequence[Series], specs: Sequence[FitSpec], outcomes: Outcomes
) -> Outcomes:
    """A series with too few rows for a fit gets a committee that follows its level."""
    return [
        _with_level(each, spec)
        if isinstance(outcome, SeriesTooShort) and _has_a_level(each, spec, outcome)
        else outcome
        for each, spec, outcome in zip(series, specs, outcomes, strict=True)
    ]


def _with_level(series: Series, spec: FitSpec) -> FittedSeries:
    return FittedSeries(
        series, prior_committee(series.records, spec), 0, series.length, provisional=True
    )


def _with_shared(outcomes: Outcomes, shared: Shared | None, provisional: bool = False) -> Outcomes:
    return [
        replace(
            each,
            shared=shared if shared and shared.serves(each.series) else None,
            provisional=each.provisional or provisional,
        )
        if isinstance(each, FittedSeries)
        else each
        for each in outcomes
    ]


@lru_cache(maxsize=32)
def _quick(spec: FitSpec) -> FitSpec:
    return replace(spec, recipe=replace(PRESETS["fast"], networks="never"))


def _fit(series: Sequence[Series], specs: Sequence[FitSpec], progress: Progress | None) -> Outcomes:
    outcomes: dict[int, FittedSeries | QuorumcastError] = {}
    for place, (each, spec) in enumerate(zip(series, specs, strict=True)):
        try:
            check_records(each.records, spec)
        except QuorumcastError as refusal:
            outcomes[place] = refusal
        else:
            if just_launched(each.records, spec):
                outcomes[place] = _with_level(each, spec)
    accepted = np.array(
        [place for place in range(len(series)) if place not in outcomes], dtype=np.int64
    )
    groups = grouped(id(specs[place]) for place in accepted)
    for index, group in enumerate(accepted[group] for group in groups):
        records = [series[place].records for place in group]
        share = share_of(progress, index, len(groups))
        for places, committee in fit_committees(records, specs[group[0]], share):
            for member, place in enumerate(group[places].tolist()):
                outcomes[place] = FittedSeries(
                    series[place], committee, member, series[place].length
                )
    return [outcomes[place] for place in range(len(series))]


def may_train_alone(series: Series, header: Header, own_networks: bool) -> bool:
    """Whether a series is likely to get members of its own, which take far longer than a batch.

    own_networks: false where shared forecasters take the place of each series' own networks
    """
    if not (own_networks or wants_own_networks(header.options)):
        return False
    always = header.layout.roles.drivers or header.options.preset in ("best", "paper")
    return bool(always) or series.n_rows >= LONG


def cut_by_work(
    series: Sequence[Series],
    header: Header,
    own_networks: bool,
    work_of: Callable[[Series], int] = lambda series: series.n_rows,
) -> list[slice]:
    """Cut series into runs of about a second's work. Only the data and the options decide the cuts.

    `work_of` counts a series' work in rows. A series that `may_train_alone` ends its run.
    """
    work = [
        PART_ROWS if may_train_alone(each, header, own_networks) else work_of(each)
        for each in series
    ]
    return list(cut_by_size(work, PART_ROWS))
