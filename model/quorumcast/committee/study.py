"""What the stages of one fit share: the data, the task, randomness, progress and the record."""

import math
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from quorumcast.committee.recipe import Recipe
from quorumcast.committee.sample import Sample
from quorumcast.committee.task import Floats, Ints, Task
from quorumcast.committee.transforms import Transform, curved_scales
from quorumcast.notices import Notice
from quorumcast.progress import Progress

LONGEST_REACH = 400


@dataclass(kw_only=True)
class Study:
    sample: Sample
    task: Task
    seasons: tuple[int, ...] = ()
    progress: Progress | None = None
    done: float = 0.0
    reliable: int | None = None  # the members' reliable horizon, where subcommittees need it
    unexplained: float = 1.0  # the least multi-step error in quick fits, in standard deviations
    decisions: list[dict[str, Any]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    @property
    def recipe(self) -> Recipe:
        return self.task.recipe

    @property
    def n_targets(self) -> int:
        return len(self.task.roles.targets)

    @cached_property
    def longest_record(self) -> int:
        return len(self.sample.longest())

    @cached_property
    def ranges(self) -> Floats:
        """(2, n_columns): each column's least and greatest value."""
        return np.array([self.sample.values.min(axis=0), self.sample.values.max(axis=0)])

    @cached_property
    def spread(self) -> Floats:
        """Each target's standard deviation, or one if it is constant."""
        varies = (self.ranges[0] < self.ranges[1])[: self.n_targets]
        return np.where(varies, self.sample.values[:, : self.n_targets].std(axis=0) + 1e-150, 1)

    @cached_property
    def rare(self) -> bool:
        """Whether the first target is mostly at its least value, as rare demand is."""
        least = np.count_nonzero(self.sample.values[:, 0] == self.ranges[0, 0])
        return bool(2 * least > len(self.sample))

    @cached_property
    def folds(self) -> Ints:
        return self.sample.folds(self.recipe.folds)

    @cached_property
    def reach(self) -> int:
        """The steps of held-out forecasts: past the horizon, to see how errors go on growing."""
        wanted = min(max(self.task.horizon * 3 // 2, 12), LONGEST_REACH)
        return max(2, min(wanted, self.longest_record // 3))

    @property
    def steps(self) -> int:
        """The steps on which members are judged."""
        return min(self.task.horizon, self.reach)

    @property
    def plant(self) -> bool:
        """Whether the committee should be one smooth state-space map."""
        roles = self.task.roles
        return bool(roles.controls) or (bool(roles.known) and not self.seasons)

    @property
    def foretold(self) -> bool:
        """Whether the caller or the calendar named every season."""
        return set(self.seasons) <= {*(self.task.seasons or self.task.season_hints)}

    @cached_property
    def curved(self) -> tuple[Transform, ...]:
        """The square root and the logarithm, or nothing if they do not suit the target."""
        if self.plant or self.n_targets > 1 or not self.recipe.transforms:
            return ()
        return curved_scales(self.sample.values[:, 0], max(self.seasons, default=1))

    def rng(self, purpose: str) -> np.random.Generator:
        """Randomness of its own for each purpose, so that no stage disturbs another."""
        return np.random.default_rng([self.task.seed, zlib.crc32(purpose.encode())])

    def decide(self, stage: str, choice: str, reason: str, **figures: Any) -> None:
        """Record what a stage decided and why, with the figures behind it."""
        self.decisions.append(
            {"stage": stage, "choice": choice, "reason": reason, "figures": plain(figures)}
        )

    def advance(self, done: float) -> None:
        self.done = max(self.done, float(done))
        self.tick()

    def tick(self) -> None:
        if self.progress is not None:
            self.progress(self.done)


def plain(value: Any) -> Any:
    """Figures as JSON: five significant digits, and null for what is not finite."""
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value
