"""What the stages of a fit are given. It never changes: a stage returns what it finds."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import TINY, Floats, Ints
from quorumcast.basics.notices import Notice
from quorumcast.basics.progress import Meter, Progress
from quorumcast.committee.batch import Batched
from quorumcast.committee.cleaning.cleaner import Cleaner
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.transforms import Transform
from quorumcast.fitting.prepare.training_batch import TrainingBatch
from quorumcast.fitting.prepare.training_set import TrainingSet
from quorumcast.fitting.recipe import Recipe
from quorumcast.fitting.spec import FitSpec

LONGEST_REACH, SHORTEST_REACH = 400, 12  # the steps of a held-out forecast
# On rows of days, a target with this share of zeros is sales, as of a shop that shuts on Sundays.
ZEROS_IN_SALES = 0.1


class Stream(IntEnum):
    """What random numbers are drawn for. A change of a number changes every fit."""

    SEARCH = 1
    TRAINING = 2
    LAYER_SIZES = 3
    COMBINER = 4
    COMBINER_SIZES = 5
    STATE_SPACE = 20


@dataclass(frozen=True, kw_only=True)
class FitContext(Batched):
    """A batch of series that take the same way through the stages.

    curved: the square root and the logarithm, or nothing if they do not suit the targets
    cleaner: what made the batch's rows of those that were given
    decisions, notices: of the stages that made this context
    unexplained: the least multi-step error in quick fits, in standard deviations
    """

    BY_SERIES = ("batch", "curved", "cleaner", "decisions", "notices")

    batch: TrainingBatch
    spec: FitSpec
    seasons: tuple[int, ...] = ()
    curved: tuple[Transform, ...] = ()
    cleaner: Cleaner | None = None
    decisions: tuple[Decision, ...] = ()
    notices: list[tuple[Notice, ...]]
    unexplained: float = 1.0
    meter: Meter = field(default_factory=Meter)

    def alone(self, series: int, progress: Progress | None) -> "FitContext":
        """One series without its padding, for members that are fitted to one at a time."""
        training = self.batch.one(series)
        batch = TrainingBatch.of([training], len(training))
        return replace(self.take(np.array([series])), batch=batch, meter=Meter(progress))

    @cached_property
    def training(self) -> TrainingSet:
        """The rows of a series that is `alone`."""
        assert len(self.batch) == 1
        return self.batch.one(0)

    @property
    def recipe(self) -> Recipe:
        return self.spec.recipe

    @property
    def n_targets(self) -> int:
        return len(self.spec.roles.targets)

    @cached_property
    def longest_record(self) -> int:
        """Its rows, with any padding."""
        return int(self.batch.age[0].max() + 1 + self.batch.rows.starts[0])

    @property
    def usual(self) -> Floats:
        """(n_series, 2, n_targets): each target's least and greatest value."""
        return self.batch.ranges[:, :, : self.n_targets]

    @cached_property
    def spread(self) -> Floats:
        """(n_series, n_targets): each target's standard deviation, or one if it is constant."""
        deviation = self.batch.moments[1][:, : self.n_targets]
        return np.where(self.usual[:, 0] < self.usual[:, 1], deviation + TINY**0.5, 1)

    @cached_property
    def folds(self) -> Ints:
        return self.batch.folds(self.recipe.folds)

    @cached_property
    def reach(self) -> int:
        """The steps of held-out forecasts: past the horizon, to see how errors go on growing."""
        wanted = min(max(self.spec.horizon * 3 // 2, SHORTEST_REACH), LONGEST_REACH)
        return max(2, min(wanted, self.longest_record // 3))

    @property
    def steps(self) -> int:
        """The steps on which members are judged."""
        return min(self.spec.horizon, self.reach)

    @property
    def plant(self) -> bool:
        """Whether the committee should be one smooth state-space map."""
        roles = self.spec.roles
        if self.spec.recipe.networks == "shared" or (self.spec.slow and not roles.controls):
            return False
        if roles.controls or not roles.known or self.seasons or any(roles.categories):
            return bool(roles.controls)
        zeros = np.count_nonzero((self.batch.values[:, :, 0] == 0) & self.batch.present)
        return not (self.spec.year and zeros > ZEROS_IN_SALES * self.batch.lengths.sum())

    @property
    def rare(self) -> bool:
        """Whether the series are rare demand."""
        return self.cleaner is not None and self.cleaner.rare

    @property
    def foretold(self) -> bool:
        """Whether the caller or the calendar named every season."""
        return set(self.seasons) <= {*(self.spec.seasons or self.spec.season_hints)}

    def rng(self, stream: Stream, *key: int) -> np.random.Generator:
        """Randomness of its own for each purpose, so that no stage disturbs another."""
        return np.random.default_rng([self.spec.seed, stream, *key])
