"""The seated members and their combiner: from a history to one forecast and its spread."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quorumcast.committee.candidates import Members
from quorumcast.committee.combining_network import CombiningNetwork
from quorumcast.committee.lag_members import LagMembers
from quorumcast.committee.seating import weights_by_step
from quorumcast.committee.task import Floats, Ints

STRAY = 0.5  # ranges of the data, both from the data and from the other members


class Vote(NamedTuple):
    """point, spread: (n_origins, n_steps, n_targets). members: the same for each member."""

    point: Floats
    spread: Floats
    members: Floats
    overruled: bool


@dataclass(frozen=True, kw_only=True)
class Panel:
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

    def vote(self, values: Floats, origins: Ints, steps: int, usual: Floats | None = None) -> Vote:
        """With `usual`, the targets' (low, high), a replica that runs away is overruled."""
        targets = self.weights.shape[2]
        runs = [group.forecast(values, origins, steps)[..., :targets] for group in self.groups]
        overruled = usual is not None and self._overrule(runs, usual)
        means = [run[:, 0] if run.shape[1] == 1 else run.mean(axis=1) for run in runs]
        members = means[0] if len(means) == 1 else np.concatenate(means)
        weights = self.weights_at(steps)
        # Summing departures from one member keeps a unanimous forecast exact.
        point = members[0] + (weights * (members - members[0])).sum(axis=0)
        scatter = (members - point) ** 2
        at = 0
        for run in runs:
            if run.shape[1] > 1:
                scatter[at : at + len(run)] += run.var(axis=1)
            at += len(run)
        spread = np.sqrt((np.abs(weights) * scatter).sum(axis=0))
        if self.network is not None:
            point = point + self.network.corrections(members).mean(axis=0)
        return Vote(point, spread, members, overruled)

    def _overrule(self, runs: list[Floats], usual: Floats) -> bool:
        """Put the median in place of forecasts far from both the data and that median."""
        if all(group.kind == "smoother" for group in self.groups):
            return False
        margin = STRAY * (usual[1] - usual[0])
        outside = [(run < usual[0] - margin) | (run > usual[1] + margin) for run in runs]
        if not any(some.any() for some in outside):
            return False
        median = np.median(
            np.concatenate([run.reshape(-1, *run.shape[2:]) for run in runs]), axis=0
        )
        allowed = margin + STRAY * np.maximum(np.maximum(median - usual[1], usual[0] - median), 0)
        strays = [
            some & (np.abs(run - median) > allowed) for run, some in zip(runs, outside, strict=True)
        ]
        for run, stray in zip(runs, strays, strict=True):
            np.copyto(run, median, where=stray)
        return any(stray.any() for stray in strays)
