"""Fitting many series at once."""

import math
from collections.abc import Sequence
from functools import lru_cache

from quorumcast.data.columns import Layout
from quorumcast.data.dataset import prepare
from quorumcast.data.series import Series
from quorumcast.data.table import Data
from quorumcast.data.time.frequency import Frequency, parse_frequency
from quorumcast.errors import QuorumcastError
from quorumcast.fitting.checks import check_records
from quorumcast.fitting.pipeline import fit_committee
from quorumcast.fitting.recipe import recipe_for
from quorumcast.fitting.spec import FitSpec
from quorumcast.forecasting.fitted import FittedSeries
from quorumcast.header import Header
from quorumcast.options import FitOptions
from quorumcast.progress import Progress, share_of
from quorumcast.records import Roles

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
    outcomes: list[FittedSeries | QuorumcastError] = []
    for index, each in enumerate(series):
        spec = spec_for(each, header.options, header.layout)
        try:
            committee = fit_committee(each.records, spec, share_of(progress, index, len(series)))
            outcomes.append(FittedSeries(each, committee, each.length))
        except QuorumcastError as refusal:
            outcomes.append(refusal)
    return outcomes


def fit_series(series: Series, header: Header, progress: Progress | None = None) -> FittedSeries:
    (outcome,) = fit_batch([series], header, progress)
    if isinstance(outcome, QuorumcastError):
        raise outcome
    return outcome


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
