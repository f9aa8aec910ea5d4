"""What the pipeline is given: regular records of numbers, and what to learn from them."""

from dataclasses import dataclass, field

from quorumcast.fitting.recipe import PRESETS, Recipe
from quorumcast.records import Roles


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
