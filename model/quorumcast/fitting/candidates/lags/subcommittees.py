"""Subcommittees for low bias and low variance (report 3.3.2)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.committee.diagnostics import Decision
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.optimise.generalisation import RESAMPLE_ROWS, RESAMPLES, bootstrap
from quorumcast.fitting.optimise.objective import Objective


@dataclass(frozen=True)
class Resamples:
    """Bootstraps of the windows that each network may be judged on.

    shares: (n_networks, n_resamples, n_windows), each summing to one over the windows
    """

    shares: Floats

    @classmethod
    def draw(cls, allowed: Bools, rng: np.random.Generator) -> "Resamples":
        """Networks with the same rows get the same resamples, so their scores compare."""
        kinds, which = np.unique(allowed, axis=0, return_inverse=True)
        rows = np.repeat(kinds, RESAMPLES, axis=0)
        drawn = bootstrap(rows, RESAMPLE_ROWS / np.maximum(rows.sum(axis=1), 1), rng)
        return cls(drawn.reshape(len(kinds), RESAMPLES, -1)[which] / RESAMPLE_ROWS)

    @classmethod
    def over(cls, objective: Objective, rng: np.random.Generator) -> "Resamples":
        """Of the windows that each network may see whole."""
        emphasis = objective.emphasis.reshape(len(objective.emphasis), objective.windows.count, -1)
        return cls.draw(emphasis.min(axis=2) > 0, rng)

    def scores(self, errors: Floats) -> tuple[Floats, Floats]:
        """The errors' squared bias and variance: (n_networks, n_resamples, step × output) each."""
        errors = errors.reshape(len(errors), self.shares.shape[2], -1)
        bias = (self.shares @ errors) ** 2
        return bias, self.shares @ errors**2 - bias


class Seats(NamedTuple):
    """For each seat's each replica: its network, and whether bias is its criterion."""

    networks: Ints
    by_bias: Bools | None
    names: tuple[str, ...]


def choose_seats(
    members: LagMembers,
    objective: Objective,
    resamples: Resamples,
    sizes: tuple[int, int],
) -> tuple[Seats, Decision]:
    """Rank each replica's networks on the first target, at the last step of `objective`."""
    count, replicas, _ = members.weights.shape
    bias, variance = (
        scores[:, :, -members.topology.outputs].mean(axis=1).reshape(count, replicas)
        for scores in resamples.scores(objective.errors(members.networks))
    )
    seats, for_bias = seat_subcommittees(bias, variance, sizes), min(sizes[0], count)
    decision = Decision.of(
        "subcommittees",
        for_bias=for_bias,
        steps=objective.windows.steps,
        squared_bias=bias[:, 0],
        variance=variance[:, 0],
        seated=seats[:, 0],
    )
    names = tuple(
        f"low {'bias' if seat < for_bias else 'variance'}: network #{index + 1}"
        for seat, index in enumerate(seats[:, 0])
    )
    by_bias = np.repeat(np.arange(len(seats)) < for_bias, replicas)[:, None, None]
    return Seats((seats * replicas + np.arange(replicas)).ravel(), by_bias, names), decision


def seat_subcommittees(bias: Floats, variance: Floats, sizes: tuple[int, int]) -> Ints:
    """The network in each seat (n_seats, n_replicas), from scores (n_networks, n_replicas).

    Bias seats come first, each subcommittee from its best down. A network may sit in both.
    """
    ranks = [np.argsort(scores, axis=0, kind="stable") for scores in (bias, variance)]
    return np.concatenate([rank[:size] for rank, size in zip(ranks, sizes, strict=True)])
