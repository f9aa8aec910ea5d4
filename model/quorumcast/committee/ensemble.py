"""The seated members and their combiner: from a history to one forecast and its spread."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.combiner import CombiningNetwork, weights_by_step
from quorumcast.committee.members.lags.lockstep import Lockstep
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.protocol import Members

STRAY = 0.5  # ranges of the data, both from the data and from the other members


class Blend(NamedTuple):
    """point: (n_origins, n_steps, n_targets). members: the same for each member.

    blend: the point before the combining network. runs: each group's forecasts, by replica.
    """

    point: Floats
    blend: Floats
    members: Floats
    runs: list[Floats]
    overruled: bool


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """weights: (n_members, 2, n_targets), at the first step and from step `steps` on."""

    groups: tuple[Members, ...]
    weights: Floats
    steps: int
    network: CombiningNetwork | None

    @cached_property
    def constant_weights(self) -> bool:
        return bool((self.weights[:, 0] == self.weights[:, 1]).all())

    @cached_property
    def probe(self) -> LagMembers | None:
        """The lag members with the most weight, whose recent errors help to size intervals."""
        if all(group.kind == "smoother" for group in self.groups):
            return None
        ends = np.cumsum([len(group.names) for group in self.groups])
        shares = np.split(self.weights.mean(axis=(1, 2)), ends[:-1])
        heaviest = np.argsort([-share.sum() for share in shares], kind="stable")
        groups = (self.groups[index] for index in heaviest)
        return next((group for group in groups if isinstance(group, LagMembers)), None)

    def weights_at(self, steps: int) -> Floats:
        """Broadcasts against (n_members, n_origins, n_steps, n_targets)."""
        if self.constant_weights:
            return self.weights[:, None, :1]
        return weights_by_step(self.weights, steps, self.steps)

    def vote(self, values: Floats, origins: Ints, steps: int, usual: Floats | None = None) -> Blend:
        """With `usual`, the targets' (low, high), a replica that runs away is overruled."""
        targets = self.weights.shape[2]
        runs = [run[..., :targets] for run in self._run(values, origins, steps)]
        overruled = usual is not None and self.probe is not None and self._overrule(runs, usual)
        means = [
            run[:, 0] if run.shape[1] == 1 else np.add.reduce(run, 1) / run.shape[1] for run in runs
        ]
        members = means[0] if len(means) == 1 else np.concatenate(means)
        # Summing departures from one member keeps a unanimous forecast exact.
        first = members[0]
        point = blend = first + np.add.reduce(self.weights_at(steps) * (members - first))
        if self.network is not None:
            point = blend + self.network.corrections(members).mean(axis=0)
        return Blend(point, blend, members, runs, overruled)

    def spread(self, vote: Blend) -> Floats:
        """The weighted standard deviation of all replicas' forecasts, shaped like the point."""
        weights = np.abs(self.weights_at(vote.point.shape[1]))
        shares = weights.repeat(self._replicas, axis=0) / self._among
        return np.asarray(np.sqrt(np.add.reduce(shares * (_flat(vote.runs) - vote.blend) ** 2)))

    @cached_property
    def _replicas(self) -> Ints:
        """How many each member has."""
        counts = [g.weights.shape[1] if isinstance(g, LagMembers) else 1 for g in self.groups]
        return np.repeat(counts, [len(group.names) for group in self.groups])

    @cached_property
    def _among(self) -> Floats:
        return self._replicas.repeat(self._replicas).astype(np.float64)[:, None, None, None]

    @cached_property
    def _lockstep(self) -> Lockstep | None:
        groups = [group for group in self.groups if isinstance(group, LagMembers)]
        return Lockstep.of(groups) if len(groups) > 1 else None

    def _run(self, values: Floats, origins: Ints, steps: int) -> list[Floats]:
        if len(origins) > 1 or self._lockstep is None:
            return [group.forecast(values, origins, steps) for group in self.groups]
        together = iter(self._lockstep.forecast(values, origins, steps))
        return [
            next(together) if isinstance(g, LagMembers) else g.forecast(values, origins, steps)
            for g in self.groups
        ]

    def _overrule(self, runs: list[Floats], usual: Floats) -> bool:
        """Put the median in place of forecasts far from both the data and that median."""
        margin, every = STRAY * (usual[1] - usual[0]), _flat(runs)
        low, high = usual[0] - margin, usual[1] + margin
        if not np.count_nonzero((every < low) | (every > high)):
            return False
        median = np.median(every, axis=0)
        allowed = margin + STRAY * np.maximum(np.maximum(median - usual[1], usual[0] - median), 0)
        strays = [((run < low) | (run > high)) & (np.abs(run - median) > allowed) for run in runs]
        for run, stray in zip(runs, strays, strict=True):
            np.copyto(run, median, where=stray)
        return any(stray.any() for stray in strays)


def _flat(runs: list[Floats]) -> Floats:
    """All replicas of all members along one axis."""
    return np.concatenate([run.reshape(-1, *run.shape[2:]) for run in runs])
