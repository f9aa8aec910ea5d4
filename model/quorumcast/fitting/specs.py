"""What a model's options ask of the pipeline."""

import math
from functools import lru_cache

from quorumcast.data.columns import Layout
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import rows_in_year
from quorumcast.data.time.frequency import Frequency, parse_frequency
from quorumcast.fitting.recipe import recipe_for
from quorumcast.fitting.spec import FitSpec
from quorumcast.options import FitOptions
from quorumcast.records import Roles

STAGES = ("generalisation", "components", "pruning", "decay", "combiner", "input_noise")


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
        recipe=recipe_for(options.preset, **{stage: getattr(options, stage) for stage in STAGES}),
        seasons=None if lengths is None else tuple(sorted(set(lengths) - {1})),
        season_hints=frequency.season_hints if frequency else (),
        year=rows_in_year(frequency),
        slow=frequency is not None and frequency.is_slow,
        floor=-math.inf if options.floor == "none" else options.floor,
        cap=options.cap,
        seed=options.seed,
        dead_time=tuple((options.dead_time or {}).items()),
        sample_every=tuple((options.sample_every or {}).items()),
        integrating=options.integrating,
    )
