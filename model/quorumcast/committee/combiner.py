"""How members' forecasts become one: weights that change with the step, and a network."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.stored import Section, Tree
from quorumcast.committee.members.lags.network import Topology, predict


@lru_cache(maxsize=32)
def lateness(steps: int, horizon: int) -> Floats:
    """Return how late each step is, (n_steps, 1): 0 at the first, and 1 from `horizon` on."""
    return np.asarray(
        np.minimum(np.log(np.arange(1, steps + 1)) / np.log(max(horizon, 2)), 1)[:, None]
    )


def weighted_sum(weights: Floats, members: Floats) -> Floats:
    """Sum the members' forecasts over the second axis, by their weights.

    It sums departures from one member, which keeps a unanimous forecast exact.
    """
    return np.asarray(members[:, 0] + np.add.reduce(weights * (members - members[:, :1]), 1))


def weights_by_step(weights: Floats, steps: int, horizon: int) -> Floats:
    """Interpolate between the weights at the first step and those at the `horizon`.

    `weights` is (…, 2, n_targets), and the result is (…, 1, n_steps, n_targets).
    """
    first, last = weights[..., None, :1, :], weights[..., None, 1:, :]
    return first + (last - first) * lateness(steps, horizon)


@dataclass(frozen=True, kw_only=True)
class CombiningNetwork:
    """A network that corrects the weighted mean of the members' forecasts.

    centre, projection: the mean of those forecasts, and the matrix (n_inputs, n_members) from them
        to the network's inputs
    weights: (n_replicas, n_weights)
    gain: the factor from the network's output to the data's units
    """

    centre: float
    projection: Floats
    topology: Topology
    weights: Floats
    gain: float

    def to_stored(self) -> Tree:
        return {
            "centre": self.centre,
            "projection": self.projection,
            "topology": self.topology.to_stored(),
            "weights": self.weights,
            "gain": self.gain,
        }

    @classmethod
    def from_stored(cls, stored: Section, n_members: int) -> Self:
        topology = Topology.from_stored(stored.section("topology"))
        return cls(
            centre=stored.number("centre"),
            projection=stored.finite("projection", topology.inputs, n_members),
            topology=topology,
            weights=stored.finite("weights", None, topology.size),
            gain=stored.number("gain"),
        )

    def corrections(self, forecasts: Floats) -> Floats:
        """Return each replica's correction, for the members' `forecasts` (n_members, …)."""
        inputs = self.projection @ (forecasts.reshape(len(forecasts), -1) - self.centre)
        outputs = predict(self.topology, self.weights, inputs)
        return self.gain * outputs.reshape(-1, *forecasts.shape[1:])
