"""The local ensemble: from histories to one forecast and its spread."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.records import Roles
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.batch import Aligned, Batched
from quorumcast.committee.combiner import CombiningNetwork, weighted_sum, weights_by_step
from quorumcast.committee.members.kinds import read_members, write_members
from quorumcast.committee.members.protocol import Members
from quorumcast.committee.safeguards import ENVELOPE, runaways

# Members that step on their own forecasts run away easily, so they may stray by this share only.
STRAY = 0.5


class Blend(NamedTuple):
    """The members' forecasts, and their weighted mean.

    point: (n_series, n_origins, n_steps, n_targets). members: the same, with members second.

    weighted: the point before the combining network
    runs: each group's forecasts, by replica
    overruled: (n_series,), whether any replica ran away
    """

    point: Floats
    weighted: Floats
    members: Floats
    runs: list[Floats]
    overruled: Bools


@dataclass(frozen=True, kw_only=True)
class Ensemble(Batched):
    """A series' selected members, and the weights that combine them.

    weights: (n_series, n_members, 2, n_targets), at the first step and from step `steps` on.

    A member that was selected for only some series of a batch has no weight in the others.
    """

    BY_SERIES = ("groups", "weights")

    groups: tuple[Members, ...]
    weights: Floats
    steps: int
    network: CombiningNetwork | None

    @cached_property
    def constant_weights(self) -> bool:
        return bool((self.weights[:, :, 0] == self.weights[:, :, 1]).all())

    @cached_property
    def places(self) -> list[slice]:
        """Where each group's members lie among all."""
        ends = np.cumsum([0, *(len(group.names) for group in self.groups)]).tolist()
        return [slice(*span) for span in pairwise(ends)]

    @cached_property
    def probe(self) -> Members | None:
        """The recursive members with the most weight, whose recent errors size the intervals."""
        shares = {
            index: self.weights[0, place].mean(axis=(1, 2)).sum()
            for index, place in enumerate(self.places)
            if self.groups[index].recursive
        }
        return self.groups[max(shares, key=shares.__getitem__)] if shares else None

    def weights_at(self, steps: int) -> Floats:
        """Broadcasts against (n_series, n_members, n_origins, n_steps, n_targets)."""
        if self.constant_weights:
            return self.weights[:, :, None, :1]
        return weights_by_step(self.weights, steps, self.steps)

    def forecast(
        self, rows: Aligned, origins: Ints, steps: int, usual: Floats | None = None
    ) -> Blend:
        """With `usual`, the targets' range (n_series, 2, n_targets), runaways are overruled."""
        return self.blend([group.forecast(rows, origins, steps) for group in self.groups], usual)

    def blend(self, runs: list[Floats], usual: Floats | None = None) -> Blend:
        """Combine what the groups' `forecast` gave."""
        runs = [run[..., : self.weights.shape[3]] for run in runs]
        overruled = np.zeros(len(runs[0]), dtype=bool)
        if usual is not None:
            runs, overruled = _overrule(runs, usual, ENVELOPE if self.probe is None else STRAY)
        members = np.concatenate([np.add.reduce(run, 2) / run.shape[2] for run in runs], axis=1)
        point = weighted = weighted_sum(self.weights_at(members.shape[3]), members)
        if self.network is not None:
            point = weighted + self.network.corrections(members.swapaxes(0, 1)).mean(axis=0)
        return Blend(point, weighted, members, runs, overruled)

    def spread(self, blend: Blend) -> Floats:
        """The weighted standard deviation of all replicas' forecasts, shaped like the point."""
        centre = blend.weighted[:, None, None]
        squares = [np.add.reduce((run - centre) ** 2, 2) / run.shape[2] for run in blend.runs]
        weights = np.abs(self.weights_at(blend.point.shape[2]))
        return np.asarray(np.sqrt(np.add.reduce(weights * np.concatenate(squares, axis=1), 1)))

    def to_stored(self) -> Tree:
        return {
            "groups": list(map(write_members, self.groups)),
            "weights": self.weights,
            "steps": self.steps,
            "network": self.network and self.network.to_stored(),
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, roles: Roles) -> Self:
        groups = tuple(read_members(group, n_series, roles) for group in stored.sections("groups"))
        members, network = sum(len(group.names) for group in groups), stored.optional("network")
        return cls(
            groups=groups,
            weights=stored.finite("weights", n_series, members, 2, len(roles.targets)),
            steps=stored.count("steps", least=1),
            network=CombiningNetwork.from_stored(network, members) if network else None,
        )


def _overrule(runs: list[Floats], usual: Floats, reach: float) -> tuple[list[Floats], Bools]:
    """Put the median in place of the replicas that have run away."""
    every = np.concatenate([run.reshape(len(run), -1, *run.shape[3:]) for run in runs], axis=1)
    strays, median = runaways(every, usual, reach)
    if not np.count_nonzero(strays):
        return runs, np.zeros(len(every), dtype=bool)
    ends = np.cumsum([run.shape[1] * run.shape[2] for run in runs[:-1]], dtype=np.int64)
    parts = np.split(np.where(strays, median, every), ends, axis=1)
    kept = [part.reshape(run.shape) for part, run in zip(parts, runs, strict=True)]
    return kept, np.asarray(strays.any(axis=(1, 2, 3, 4)))
