"""Members that read recent values: networks and linear models."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.members.lags.embedding import Embedding
from quorumcast.committee.members.lags.network import Signals, Topology
from quorumcast.committee.members.lags.rollout import Roller, Windows

# A diverged network's output is held here, in standard deviations, so that sums stay finite.
LIMIT = 1e9


@dataclass(frozen=True, kw_only=True)
class LagMembers:
    """Members of one design. Each is the mean of its replicas, which step their own states.

    weights: (n_members, n_replicas, n_weights)
    """

    names: tuple[str, ...]
    embedding: Embedding
    topology: Topology
    weights: Floats

    @property
    def kind(self) -> str:
        return "network" if self.topology.hidden else "linear"

    @property
    def depth(self) -> int:
        """The rows of history that a forecast reads."""
        return self.embedding.depth

    @property
    def networks(self) -> Floats:
        """(n_members × n_replicas, n_weights)"""
        return self.weights.reshape(-1, self.topology.size)

    def only(self, members: Ints) -> "LagMembers":
        names = tuple(self.names[index] for index in members)
        return replace(self, names=names, weights=self.weights[members])

    def forecast(self, values: Floats, origins: Ints, steps: int) -> Floats:
        """(n_members, n_replicas, n_origins, n_steps, n_outputs), in the data's units.

        `values` has the columns of `Roles.columns`. From an origin on, only the known ones count.
        """
        return self.restore(self._roller.run(self.windows(values, origins, steps)))

    def windows(self, values: Floats, origins: Ints, steps: int) -> Windows:
        return self.embedding.windows(self.embedding.standardise(values), origins, steps)

    def restore(self, outputs: Signals) -> Floats:
        """The networks' trajectories by member and replica, in the data's units."""
        held = np.fmax(np.fmin(outputs, LIMIT), -LIMIT)
        return self.embedding.restore(held).reshape(self.weights.shape[:2] + held.shape[1:])

    @cached_property
    def _roller(self) -> Roller:
        return Roller.of(self.topology, self.networks)
