"""What a model's options ask of the pipeline for one series."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

from quorumcast.basics.records import Roles
from quorumcast.data.columns import Layout
from quorumcast.data.series import Series
from quorumcast.data.time.almanac import rows_in_year
from quorumcast.data.time.frequency import Frequency, parse_frequency
from quorumcast.fitting.recipe import PRESETS, Recipe, recipe_for
from quorumcast.options import FitOptions

STAGES = ("generalisation", "components", "pruning", "decay", "combiner", "input_noise")


@dataclass(frozen=True, kw_only=True)
class FitSpec:
    """Everything but the data that decides a committee.

    seasons: None finds them in the data; () says that there are none.
    season_hints: periods that the calendar suggests, which the search tries first.
    beside_shared: whether shared forecasters already learn what the inputs do.
    year: its rows, if they are days or longer; else 0.
    slow: whether the rows are a week or more apart, so that inputs alone make no plant.
    floor: None is zero for a target that was never negative; -inf lifts that.
    dead_time: the rows of those drivers that it is known for. integrating: None finds them.
    sample_every: the rows between the samples of those targets that it is known for.
    """

    horizon: int
    roles: Roles = field(default_factory=Roles)
    recipe: Recipe = PRESETS["default"]
    seasons: tuple[int, ...] | None = None
    season_hints: tuple[int, ...] = ()
    year: float = 0.0
    slow: bool = False
    floor: float | None = None
    cap: float | None = None
    seed: int = 0
    dead_time: tuple[tuple[str, int], ...] = ()
    sample_every: tuple[tuple[str, int], ...] = ()
    integrating: tuple[str, ...] | None = None
    beside_shared: bool = False

    def suits_smoothers(self, n_records: int) -> bool:
        """Smoothers follow one target through one record, and know nothing of controls."""
        alone = n_records == len(self.roles.targets) == 1
        return self.recipe.smoothers and alone and not self.roles.controls


def spec_for(series: Series, options: FitOptions, layout: Layout) -> FitSpec:
    """What the options ask of the pipeline for this series."""
    calendar = series.calendar
    return _spec(options, layout.roles, calendar.frequency if calendar and calendar.dated else None)


@lru_cache(maxsize=32)
def _spec(options: FitOptions, roles: Roles, frequency: Frequency | None) -> FitSpec:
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
