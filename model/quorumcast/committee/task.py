"""What the pipeline is given: regular records of numbers, and what to learn from them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from quorumcast.committee.recipe import PRESETS, Recipe

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Record:
    """Evenly spaced rows, oldest first. NaN marks a missing value.

    y: (n_rows, n_targets)
    x: (n_rows, n_drivers), in the order of `Roles.drivers`
    """

    y: Floats
    x: Floats


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The names of a record's columns."""

    targets: tuple[str, ...] = ("y",)
    inputs: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    past_inputs: tuple[str, ...] = ()

    @cached_property
    def known(self) -> tuple[str, ...]:
        """The columns that are known over the horizon: those of a `future` array."""
        return self.inputs + self.controls

    @property
    def drivers(self) -> tuple[str, ...]:
        """Every column that acts on the targets: those of `Record.x`."""
        return self.inputs + self.controls + self.past_inputs

    @property
    def forecast(self) -> tuple[str, ...]:
        """The columns that members forecast and feed back. Past inputs are among them."""
        return self.targets + self.past_inputs

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column, in the order that the pipeline works in."""
        return self.forecast + self.known


@dataclass(frozen=True, kw_only=True)
class Task:
    """Everything but the data that decides a committee.

    seasons: None finds them in the data; () says that there are none.
    season_hints: periods that the calendar suggests, which the search tries first.
    floor: None is zero for a target that was never negative; -inf lifts that.
    """

    horizon: int
    roles: Roles = field(default_factory=Roles)
    recipe: Recipe = PRESETS["default"]
    seasons: tuple[int, ...] | None = None
    season_hints: tuple[int, ...] = ()
    floor: float | None = None
    cap: float | None = None
    seed: int = 0

    def suits_smoothers(self, n_records: int) -> bool:
        """Smoothers follow one target through one record, and know nothing of controls."""
        alone = n_records == len(self.roles.targets) == 1
        return self.recipe.smoothers and alone and not self.roles.controls
