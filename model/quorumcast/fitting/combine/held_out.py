"""Members that stand for a seat, and their forecasts for rows that they did not train on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.committee.members.protocol import Members
from quorumcast.fitting.context import FitContext


@dataclass(frozen=True)
class Candidates:
    """`stand_ins` are the same members with one replica for each fold, or one for all."""

    members: Members
    stand_ins: Members
    runaways: tuple[int, ...] = ()  # members that run away, or are more likely to than others


@dataclass(frozen=True, kw_only=True)
class HeldOutSet:
    """Origins in the training data, and what followed them.

    truth, usable: (n_origins, n_steps, n_targets). folds: (n_origins, n_steps).
    """

    context: FitContext
    origins: Ints
    truth: Floats
    usable: Bools
    folds: Ints

    @classmethod
    def of(
        cls, context: FitContext, warm_up: int, steps: int, most: int | None = None
    ) -> "HeldOutSet":
        origins = context.training.origins(warm_up, most or context.recipe.origins)
        rows, usable = context.training.ahead(origins, steps)
        targets = slice(context.n_targets)
        return cls(
            context=context,
            origins=origins,
            truth=context.training.values[rows, targets],
            usable=usable[:, :, targets],
            folds=context.folds[rows],
        )

    @cached_property
    def gaps(self) -> Ints:
        return self.origins[1:] - self.origins[:-1]

    def independent(self, steps: int) -> float:
        """How many forecasts of `steps` the origins hold without overlap."""
        return float(1 + np.minimum(self.gaps / steps, 1).sum())

    def run(self, members: Members) -> Floats:
        """(n_members, n_replicas, n_origins, n_steps, n_targets)"""
        forecasts = members.forecast(
            self.context.training.values, self.origins, self.truth.shape[1]
        )
        return forecasts[..., : self.context.n_targets]

    def unseen(self, forecasts: Floats) -> Floats:
        """Of each member's replicas, the one that did not train on the row that is forecast.

        What strays far from the data is cut off, as it would be when served.
        """
        if forecasts.shape[1] > 1:
            forecasts = np.take_along_axis(forecasts, self.folds[None, None, :, :, None], axis=1)
        low, high = self.context.ranges[:, : self.context.n_targets]
        return np.asarray(np.minimum(np.maximum(forecasts[:, 0], 2 * low - high), 2 * high - low))

    def mean_error(self, forecasts: Floats, steps: int) -> Floats:
        """The mean absolute error (n_members, n_targets) over the first `steps`."""
        usable = self.usable[:, :steps]
        errors = np.abs(forecasts[:, :, :steps] - self.truth[:, :steps]) * usable
        mean: Floats = errors.sum(axis=(1, 2)) / np.maximum(usable.sum(axis=(0, 1)), 1)
        return mean
