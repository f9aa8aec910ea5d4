"""The reliable horizon, and subcommittees for low bias and low variance (report 3.3.2, 3.3.3)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.fitting.context import FitContext
from quorumcast.fitting.optimise.generalisation import RESAMPLE_ROWS, RESAMPLES, bootstrap
from quorumcast.fitting.optimise.objective import Objective

# A step is reliable while its error leaves less than this share of the variance unexplained. The
# papers give no figure; this one finds their four steps on the sunspots of 1700 to 1920.
RELIABLE = 0.8


def reliable_horizon(context: FitContext, errors: Floats, usable: Bools, stage: str) -> int:
    """From errors (n_forecasters, n_origins, n_steps, n_targets).

    The last step up to which the upper 95% limit of the mean normalised error stays reliable.
    """
    squares = ((errors / context.spread) ** 2 * usable).sum(axis=(1, 3))
    squares /= np.maximum(usable.sum(axis=(0, 2)), 1)
    mean = squares.mean(axis=0)
    margin = (
        1.96 * squares.std(axis=0) / np.sqrt(len(squares) - 1) if len(squares) > 1 else 0 * mean
    )
    horizon = int((mean + margin < RELIABLE).cumprod().sum())
    context.decide(
        stage,
        f"{horizon} of the {len(mean)} steps examined",
        f"the squared error stays under {RELIABLE:.0%} of the variance that far",
        horizon=horizon,
        error=mean,
        margin=margin,
    )
    return horizon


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
    context: FitContext,
    members: LagMembers,
    objective: Objective,
    resamples: Resamples,
    sizes: tuple[int, int],
) -> Seats:
    """Rank each replica's networks on the first target, at the last step of `objective`."""
    count, replicas, _ = members.weights.shape
    bias, variance = (
        scores[:, :, -members.topology.outputs].mean(axis=1).reshape(count, replicas)
        for scores in resamples.scores(objective.errors(members.networks))
    )
    seats, for_bias = seat_subcommittees(bias, variance, sizes), min(sizes[0], count)
    context.decide(
        "subcommittees",
        f"{for_bias} for low bias, {len(seats) - for_bias} for low variance",
        f"ranked on bootstraps of the {objective.windows.steps}-step errors; the rest are dropped",
        squared_bias=bias[:, 0],
        variance=variance[:, 0],
        seated=seats[:, 0],
    )
    names = tuple(
        f"low {'bias' if seat < for_bias else 'variance'}: network #{index + 1}"
        for seat, index in enumerate(seats[:, 0])
    )
    by_bias = np.repeat(np.arange(len(seats)) < for_bias, replicas)[:, None, None]
    return Seats((seats * replicas + np.arange(replicas)).ravel(), by_bias, names)


def seat_subcommittees(bias: Floats, variance: Floats, sizes: tuple[int, int]) -> Ints:
    """The network in each seat (n_seats, n_replicas), from scores (n_networks, n_replicas).

    Bias seats come first, each subcommittee from its best down. A network may sit in both.
    """
    ranks = [np.argsort(scores, axis=0, kind="stable") for scores in (bias, variance)]
    return np.concatenate([rank[:size] for rank, size in zip(ranks, sizes, strict=True)])
