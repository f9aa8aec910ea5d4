"""Members that read recent values: networks and linear models."""

from dataclasses import dataclass, replace

import numpy as np

from quorumcast.committee.embedding import Embedding
from quorumcast.committee.network import Topology
from quorumcast.committee.rollout import roll
from quorumcast.committee.task import Floats, Ints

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

        `values` is laid out like `Sample.values`. From an origin on, only its known columns count.
        """
        windows = self.embedding.windows(self.embedding.standardise(values), origins, steps)
        outputs = np.fmax(np.fmin(roll(self.topology, self.networks, windows), LIMIT), -LIMIT)
        return self.embedding.restore(outputs).reshape(*self.weights.shape[:2], *outputs.shape[1:])
