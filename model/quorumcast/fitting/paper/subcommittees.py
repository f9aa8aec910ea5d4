"""Subcommittees for low bias and low variance (report 3.3.2)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.fitting.paper.estimates import RESAMPLE_ROWS, RESAMPLES, bootstrap


@dataclass(frozen=True)
class Resamples:
    """Bootstraps of the windows that each network may be judged on.

    shares: (n_networks, n_resamples, n_windows), each summing to one over the windows
    """

    shares: Floats

    @classmethod
    def draw(cls, allowed: Bools, rng: np.random.Generator) -> "Resamples":
        """Draw resamples of the `allowed` windows (n_networks, n_windows).

        Networks with the same windows get the same resamples, so that their scores compare.
        """
        kinds, which = np.unique(allowed, axis=0, return_inverse=True)
        rows = np.repeat(kinds, RESAMPLES, axis=0)
        drawn = bootstrap(rows, RESAMPLE_ROWS / np.maximum(rows.sum(axis=1), 1), rng)
        return cls(drawn.reshape(len(kinds), RESAMPLES, -1)[which] / RESAMPLE_ROWS)

    @classmethod
    def over(cls, objective: Objective, rng: np.random.Generator) -> "Resamples":
        """Draw resamples of the windows that each network of an `objective` may see whole."""
        emphasis = objective.emphasis.reshape(len(objective.emphasis), objective.windows.count, -1)
        return cls.draw(emphasis.min(axis=2) > 0, rng)

    def scores(self, errors: Floats) -> tuple[Floats, Floats]:
        """Return the errors' squared bias and variance, each (n_networks, n_resamples, n_rows).

        The rows are those of one window.
        """
        errors = errors.reshape(len(errors), self.shares.shape[2], -1)
        bias = (self.shares @ errors) ** 2
        return bias, self.shares @ errors**2 - bias


class ChosenNetworks(NamedTuple):
    """The networks that go on to be pruned and served.

    networks: (n_members × n_replicas,), their places among all that were trained
    by_bias: whether each is judged by its bias or by its variance; None without subcommittees
    names: of the members
    """

    networks: Ints
    by_bias: Bools | None
    names: tuple[str, ...]


def choose_subcommittees(
    members: LagMembers,
    objective: Objective,
    resamples: Resamples,
    sizes: tuple[int, int],
) -> tuple[ChosenNetworks, Decision]:
    """Rank each replica's networks on the first target, at the last step of `objective`."""
    count, replicas, _ = members.weights.shape
    bias, variance = (
        scores[:, :, -members.topology.outputs].mean(axis=1).reshape(count, replicas)
        for scores in resamples.scores(objective.errors(members.networks))
    )
    chosen, for_bias = rank_subcommittees(bias, variance, sizes), min(sizes[0], count)
    decision = Decision.of(
        "subcommittees",
        for_bias=for_bias,
        steps=objective.windows.steps,
        squared_bias=bias[:, 0],
        variance=variance[:, 0],
        seated=chosen[:, 0],
    )
    names = tuple(
        f"low {'bias' if place < for_bias else 'variance'}: network #{index + 1}"
        for place, index in enumerate(chosen[:, 0])
    )
    by_bias = np.repeat(np.arange(len(chosen)) < for_bias, replicas)[:, None, None]
    return ChosenNetworks(
        (chosen * replicas + np.arange(replicas)).ravel(), by_bias, names
    ), decision


def rank_subcommittees(bias: Floats, variance: Floats, sizes: tuple[int, int]) -> Ints:
    """Return the members (n_members, n_replicas) of both subcommittees, from their scores.

    bias, variance: (n_networks, n_replicas). The subcommittee for low bias comes first, and each
    runs from its best network down. A network may be a member of both.
    """
    ranks = [np.argsort(scores, axis=0, kind="stable") for scores in (bias, variance)]
    return np.concatenate([rank[:size] for rank, size in zip(ranks, sizes, strict=True)])
