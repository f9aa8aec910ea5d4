"""Training the committee of one series."""

import math
from functools import lru_cache

from quorumcast.committee.pipeline import fit_committee
from quorumcast.committee.recipe import recipe_for
from quorumcast.committee.task import Roles, Task
from quorumcast.options import FitOptions
from quorumcast.progress import Progress
from quorumcast.series import FittedSeries, Series
from quorumcast.tables.layout import Layout
from quorumcast.time.frequency import Frequency, parse_frequency

_STAGES = ("generalisation", "components", "pruning", "decay", "combiner", "input_noise")


def fit_series(
    series: Series, options: FitOptions, layout: Layout, progress: Progress | None = None
) -> FittedSeries:
    """Train on all of a series. `progress` hears the fraction done, and may raise to abort."""
    committee = fit_committee(series.records, task_for(series, options, layout), progress)
    return FittedSeries(series, committee, series.length)


def task_for(series: Series, options: FitOptions, layout: Layout) -> Task:
    """What the options ask of the pipeline for this series."""
    calendar = series.calendar
    return _task(options, layout.roles, calendar.frequency if calendar and calendar.dated else None)


@lru_cache(maxsize=32)
def _task(options: FitOptions, roles: Roles, frequency: Frequency | None) -> Task:
    if frequency is None and options.freq:
        frequency = parse_frequency(options.freq)
    given = options.season_length
    lengths = (given,) if isinstance(given, int) else given
    return Task(
        horizon=options.horizon,
        roles=roles,
        recipe=recipe_for(options.preset, **{stage: getattr(options, stage) for stage in _STAGES}),
        seasons=None if lengths is None else tuple(sorted(set(lengths) - {1})),
        season_hints=frequency.season_hints if frequency else (),
        floor=-math.inf if options.floor == "none" else options.floor,
        cap=options.cap,
        seed=options.seed,
    )
