"""What the stages of one fit share: the data, the task, randomness, progress and the record."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.figures import plain
from quorumcast.committee.transforms import Transform
from quorumcast.fitting.prepare.scales import curved_scales
from quorumcast.fitting.prepare.training_set import TrainingSet
from quorumcast.fitting.recipe import Recipe
from quorumcast.fitting.spec import FitSpec
from quorumcast.notices import Notice
from quorumcast.progress import Progress

LONGEST_REACH = 400


@dataclass(kw_only=True)
class FitContext:
    training: TrainingSet
    spec: FitSpec
    seasons: tuple[int, ...] = ()
    progress: Progress | None = None
    done: float = 0.0
    reliable: int | None = None  # the members' reliable horizon, where subcommittees need it
    unexplained: float = 1.0  # the least multi-step error in quick fits, in standard deviations
    decisions: list[dict[str, Any]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    @property
    def recipe(self) -> Recipe:
        return self.spec.recipe

    @property
    def n_targets(self) -> int:
        return len(self.spec.roles.targets)

    @cached_property
    def longest_record(self) -> int:
        return len(self.training.longest())

    @cached_property
    def ranges(self) -> Floats:
        """(2, n_columns): each column's least and greatest value."""
        return np.array([self.training.values.min(axis=0), self.training.values.max(axis=0)])

    @cached_property
    def spread(self) -> Floats:
        """Each target's standard deviation, or one if it is constant."""
        varies = (self.ranges[0] < self.ranges[1])[: self.n_targets]
        return np.where(varies, self.training.values[:, : self.n_targets].std(axis=0) + 1e-150, 1)

    @cached_property
    def rare(self) -> bool:
        """Whether the first target is mostly at its least value, as rare demand is."""
        least = np.count_nonzero(self.training.values[:, 0] == self.ranges[0, 0])
        return bool(2 * least > len(self.training))

    @cached_property
    def folds(self) -> Ints:
        return self.training.folds(self.recipe.folds)

    @cached_property
    def reach(self) -> int:
        """The steps of held-out forecasts: past the horizon, to see how errors go on growing."""
        wanted = min(max(self.spec.horizon * 3 // 2, 12), LONGEST_REACH)
        return max(2, min(wanted, self.longest_record // 3))

    @property
    def steps(self) -> int:
        """The steps on which members are judged."""
        return min(self.spec.horizon, self.reach)

    @property
    def plant(self) -> bool:
        """Whether the committee should be one smooth state-space map."""
        roles = self.spec.roles
        return bool(roles.controls) or (bool(roles.known) and not self.seasons)

    @property
    def foretold(self) -> bool:
        """Whether the caller or the calendar named every season."""
        return set(self.seasons) <= {*(self.spec.seasons or self.spec.season_hints)}

    @cached_property
    def curved(self) -> tuple[Transform, ...]:
        """The square root and the logarithm, or nothing if they do not suit the target."""
        if self.plant or self.n_targets > 1 or not self.recipe.transforms:
            return ()
        return curved_scales(self.training.values[:, 0], max(self.seasons, default=1))

    def rng(self, purpose: str) -> np.random.Generator:
        """Randomness of its own for each purpose, so that no stage disturbs another."""
        return np.random.default_rng([self.spec.seed, zlib.crc32(purpose.encode())])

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
