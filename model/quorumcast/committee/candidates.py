"""Members that stand for a seat, and their forecasts for rows that they did not train on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.committee.lag_members import LagMembers
from quorumcast.committee.smoothers import Smoothers
from quorumcast.committee.study import Study
from quorumcast.committee.task import Bools, Floats, Ints

Members = LagMembers | Smoothers


@dataclass(frozen=True)
class Candidates:
    """`stand_ins` are the same members with one replica for each fold, or one for all."""

    members: Members
    stand_ins: Members
    runaways: tuple[int, ...] = ()  # members that run away, or are more likely to than others


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Origins in the training data, and what followed them.

    truth, usable: (n_origins, n_steps, n_targets). folds: (n_origins, n_steps).
    """

    study: Study
    origins: Ints
    truth: Floats
    usable: Bools
    folds: Ints

    @classmethod
    def of(cls, study: Study, warm_up: int, steps: int, most: int | None = None) -> "Trial":
        origins = study.sample.origins(warm_up, most or study.recipe.origins)
        rows, usable = study.sample.ahead(origins, steps)
        targets = slice(study.n_targets)
        return cls(
            study=study,
            origins=origins,
            truth=study.sample.values[rows, targets],
            usable=usable[:, :, targets],
            folds=study.folds[rows],
        )

    @cached_property
    def gaps(self) -> Ints:
        return self.origins[1:] - self.origins[:-1]

    def independent(self, steps: int) -> float:
        """How many forecasts of `steps` the origins hold without overlap."""
        return float(1 + np.minimum(self.gaps / steps, 1).sum())

    def run(self, members: Members) -> Floats:
        """(n_members, n_replicas, n_origins, n_steps, n_targets)"""
        forecasts = members.forecast(self.study.sample.values, self.origins, self.truth.shape[1])
        return forecasts[..., : self.study.n_targets]

    def held_out(self, forecasts: Floats) -> Floats:
        """Of each member's replicas, the one that did not train on the row that is forecast.

        What strays far from the data is cut off, as it would be when served.
        """
        if forecasts.shape[1] > 1:
            forecasts = np.take_along_axis(forecasts, self.folds[None, None, :, :, None], axis=1)
        low, high = self.study.ranges[:, : self.study.n_targets]
        return np.asarray(np.minimum(np.maximum(forecasts[:, 0], 2 * low - high), 2 * high - low))

    def mean_error(self, forecasts: Floats, steps: int) -> Floats:
        """The mean absolute error (n_members, n_targets) over the first `steps`."""
        usable = self.usable[:, :steps]
        errors = np.abs(forecasts[:, :, :steps] - self.truth[:, :steps]) * usable
        mean: Floats = errors.sum(axis=(1, 2)) / np.maximum(usable.sum(axis=(0, 1)), 1)
        return mean
