"""Members that stand for a seat, and their forecasts for rows that they did not train on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.committee.batch import Batched, pick
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.distribution import within
from quorumcast.committee.members.protocol import Members
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.prepare.origins import rows_ahead


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """
    stand_ins: the same members with one replica for each fold, or one for all
    warm_up: the rows that they need before their errors are typical of later ones
    runaways: members that run away, or are more likely to than others
    reliable: the steps that they were found to be reliable for, if that was looked into
    """

    members: Members
    stand_ins: Members
    warm_up: int
    runaways: tuple[int, ...] = ()
    reliable: int | None = None
    decisions: tuple[Decision, ...] = ()


@dataclass(frozen=True, kw_only=True)
class HeldOutSet(Batched):
    """Origins in the training data, and what followed them.

    origins, real: (n_series, n_origins). One that is not real only fills its place.
    truth, usable: (n_series, n_origins, n_steps, n_targets). folds: without the targets.
    """

    BY_SERIES = ("context", "origins", "real", "truth", "usable", "folds")

    context: FitContext
    origins: Ints
    real: Bools
    truth: Floats
    usable: Bools
    folds: Ints

    @classmethod
    def of(cls, context: FitContext, warm_up: int, steps: int) -> "HeldOutSet":
        """For a series that is alone: as many origins as the recipe allows."""
        origins = context.training.origins(warm_up, context.recipe.origins)[None]
        return cls.at(context, origins, np.ones(origins.shape, dtype=bool), steps)

    @classmethod
    def at(cls, context: FitContext, origins: Ints, real: Bools, steps: int) -> "HeldOutSet":
        batch, targets = context.batch, slice(context.n_targets)
        rows, usable = rows_ahead(batch.age, batch.observed[:, :, targets], origins, steps)
        return cls(
            context=context,
            origins=origins,
            real=real,
            truth=pick(batch.values[:, :, targets], rows),
            usable=usable & real[:, :, None, None],
            folds=pick(context.folds, rows),
        )

    @property
    def steps(self) -> int:
        return int(self.truth.shape[2])

    @cached_property
    def gaps(self) -> Ints:
        return np.diff(self.origins, axis=1)

    def independent(self, steps: int) -> Floats:
        """For each series, how many forecasts of `steps` its origins hold without overlap."""
        return np.asarray(1 + np.minimum(self.gaps / steps, 1).sum(axis=1))

    def run(self, members: Members) -> Floats:
        """(n_series, n_members, n_replicas, n_origins, n_steps, n_targets)"""
        forecasts = members.forecast(self.context.batch.rows, self.origins, self.steps)
        return forecasts[..., : self.context.n_targets]

    def unseen(self, forecasts: Floats) -> Floats:
        """Of each member's replicas, the one that did not train on the row that is forecast.

        What strays further from the data than their range is cut off, as it would be when served.
        """
        if forecasts.shape[2] > 1:
            forecasts = np.take_along_axis(forecasts, self.folds[:, None, None, :, :, None], axis=2)
        usual = self.context.usual
        return within(forecasts[:, :, 0], 2 * usual - usual[:, ::-1])

    def mean(self, values: Floats, steps: int) -> Floats:
        """Of values for each member's forecasts, over the origins and the first `steps`."""
        usable = self.usable[:, :, :steps].astype(np.float64)
        sums = np.einsum("smoht,soht->smt", values[:, :, :, :steps], usable)
        return np.asarray(sums / np.maximum(usable.sum(axis=(1, 2)), 1)[:, None])

    def mean_error(self, forecasts: Floats, steps: int) -> Floats:
        """The mean absolute error (n_series, n_members, n_targets) over the first `steps`."""
        return self.mean(np.abs(forecasts - self.truth[:, None]), steps)

    def error_by_step(self, forecasts: Floats) -> Floats:
        """The mean squared error over the variance: (n_series, n_members, n_steps, n_targets)."""
        errors = (forecasts - self.truth[:, None]) / self.context.spread[:, None, None, None]
        usable = self.usable[:, None]
        return np.asarray((errors**2 * usable).sum(axis=2) / np.maximum(usable.sum(axis=2), 1))
