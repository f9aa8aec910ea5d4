"""Candidate members, and their forecasts for rows that they did not train on."""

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
    """A group of members of one design that may be selected for the local ensemble.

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
    """The forecast origins in the training data on which candidates are judged, with the truth.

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
        """Make the set for a batch of one series, with as many origins as the recipe allows."""
        origins = context.training.origins(warm_up, context.recipe.origins)[None]
        return cls.at(context, origins, np.ones(origins.shape, dtype=bool), steps)

    @classmethod
    def at(cls, context: FitContext, origins: Ints, real: Bools, steps: int) -> "HeldOutSet":
        """Make the set for given `origins`, with the truth for so many `steps` after each."""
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
        """The number of steps that are forecast from each origin."""
        return int(self.truth.shape[2])

    @cached_property
    def gaps(self) -> Ints:
        """The rows from each origin to the next."""
        return np.diff(self.origins, axis=1)

    def independent(self, steps: int) -> Floats:
        """Count each series' forecasts of `steps` that its origins hold without overlap."""
        return np.asarray(1 + np.minimum(self.gaps / steps, 1).sum(axis=1))

    def run(self, members: Members) -> Floats:
        """Forecast from every origin with every replica of the `members`.

        The result is (n_series, n_members, n_replicas, n_origins, n_steps, n_targets).
        """
        forecasts = members.forecast(self.context.batch.rows, self.origins, self.steps)
        return forecasts[..., : self.context.n_targets]

    def unseen(self, forecasts: Floats) -> Floats:
        """Keep each forecast of the one replica that did not train on the row that is forecast.

        What strays further from the data than their range is cut off, as it would be when served.
        """
        if forecasts.shape[2] > 1:
            forecasts = np.take_along_axis(forecasts, self.folds[:, None, None, :, :, None], axis=2)
        usual = self.context.usual
        return within(forecasts[:, :, 0], 2 * usual - usual[:, ::-1])

    def mean(self, values: Floats, steps: int) -> Floats:
        """Average a value of each member's forecasts over the origins and the first `steps`."""
        usable = self.usable[:, :, :steps].astype(np.float64)
        sums = np.einsum("smoht,soht->smt", values[:, :, :, :steps], usable)
        return np.asarray(sums / np.maximum(usable.sum(axis=(1, 2)), 1)[:, None])

    def mean_error(self, forecasts: Floats, steps: int) -> Floats:
        """Return the mean absolute error (n_series, n_members, n_targets) up to `steps`."""
        return self.mean(np.abs(forecasts - self.truth[:, None]), steps)

    def error_by_step(self, forecasts: Floats) -> Floats:
        """Return the mean squared error at each step, over the target's variance.

        The result is (n_series, n_members, n_steps, n_targets).
        """
        errors = (forecasts - self.truth[:, None]) / self.context.spread[:, None, None, None]
        usable = self.usable[:, None]
        return np.asarray((errors**2 * usable).sum(axis=2) / np.maximum(usable.sum(axis=2), 1))
