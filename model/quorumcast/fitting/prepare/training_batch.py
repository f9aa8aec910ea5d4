"""The training sets of series of about the same length, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints, mean_and_variance
from quorumcast.basics.records import Roles
from quorumcast.committee.batch import Aligned, Batched
from quorumcast.fitting.prepare.training_set import TrainingSet


@dataclass(frozen=True, kw_only=True)
class TrainingBatch(Batched):
    """The arrays of `TrainingSet`, with series first. Shorter series are padded at their start.

    There, a series repeats its first row, nothing is observed and the age is negative.
    """

    BY_SERIES = ("values", "observed", "age")

    values: Floats
    observed: Bools
    age: Ints
    roles: Roles

    @classmethod
    def of(cls, sets: Sequence[TrainingSet], width: int) -> Self:
        values, starts, _ = Aligned.of([each.values for each in sets], width)
        observed, age = np.zeros(values.shape, dtype=bool), np.full(values.shape[:2], -1)
        for index, (each, start) in enumerate(zip(sets, starts.tolist(), strict=True)):
            observed[index, start:], age[index, start:] = each.observed, each.age
        return cls(values=values, observed=observed, age=age, roles=sets[0].roles)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def present(self) -> Bools:
        return self.age >= 0

    @cached_property
    def lengths(self) -> Ints:
        return np.asarray(self.present.sum(axis=1))

    @cached_property
    def rows(self) -> Aligned:
        return Aligned(self.values, self.width - self.lengths, self.width)

    @cached_property
    def ranges(self) -> Floats:
        """(n_series, 2, n_columns): each column's least and greatest value."""
        return np.stack([self.values.min(axis=1), self.values.max(axis=1)], axis=1)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """Each column's mean and standard deviation: (n_series, n_columns)."""
        mean, variance = mean_and_variance(self.values.mT, self.present[:, None])
        return mean, np.sqrt(variance)

    def one(self, series: int) -> TrainingSet:
        real = series, slice(self.width - int(self.lengths[series]), None)
        return TrainingSet(
            values=self.values[real],
            observed=self.observed[real],
            age=self.age[real],
            roles=self.roles,
        )

    def folds(self, count: int) -> Ints:
        """The fold of each row: unbroken blocks with equal numbers of observed targets."""
        seen = self.observed[:, :, 0].cumsum(axis=1)
        return np.asarray(np.maximum(seen - 1, 0) * count // seen[:, -1:])
