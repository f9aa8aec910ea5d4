"""A network as a change to a linear model.

It starts as that model, with a spare state for each driver and tanh units that have no effect yet.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.committee.members.state_space.dynamics import Dynamics, Layer

STARTING_SLOPE = 1.0  # A unit's input starts with this root mean square.
FAINT = 0.05  # A direction of the state under this share of the strongest is scaled up no more.
MIN_SPREAD = 1e-9  # A state that never moves is taken to have this spread, to divide by.


def widened(core: Dynamics, taps: Ints, spare_pole: float) -> Dynamics:
    """Let the linear `core` read more `taps`, and add an idle low-pass filter of each driver."""
    states, drivers = core.states, np.unique(taps[:, 0], return_index=True)[1]
    count = len(drivers)
    into = np.zeros((core.linear.shape[1], states + count + len(taps)))
    into[:states, :states] = np.eye(states)
    into[states:, states + count :] = (core.taps[:, None] == taps).all(axis=2)
    out = np.insert(np.eye(len(core.linear)), [states] * count, 0, axis=0)
    spare, own = np.zeros((len(out), into.shape[1])), states + np.arange(count)
    spare[own, own], spare[own, states + count + drivers] = spare_pole, 1 - spare_pole
    return core.rewired(taps, into, out).plus(spare)


def balanced(core: Dynamics, trail: Floats) -> tuple[Dynamics, Floats]:
    """Change to states that are uncorrelated and of unit size along `trail`.

    Returns the map and the trail in those states.
    """
    size = core.states
    spread = trail.std(axis=0) + MIN_SPREAD
    _, strengths, directions = np.linalg.svd(trail / spread / len(trail) ** 0.5, False)
    change = directions / np.maximum(strengths, FAINT * strengths[0])[:, None] / spread
    into, out = np.eye(core.linear.shape[1]), np.eye(len(core.linear))
    into[:size, :size], out[:size, :size] = np.linalg.inv(change), change
    return core.rewired(core.taps, into, out), trail @ change.T


@dataclass(frozen=True, kw_only=True)
class NetworkLayout:
    """The way in which weights (n_networks, n_weights) change the linear `core` into networks.

    First come the rows of (x⁺, y), each on (z, 1, units); then the units, each on (z, 1).
    pace: (n_states + n_outputs,), the usual size of each row's change, which scales its weights
    slowest: the largest pole that the linear path may have
    """

    core: Dynamics
    units: int
    pace: Floats
    slowest: float

    @cached_property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of rows of (x⁺, y), of entries of (z, 1), and of those rows' weights."""
        rows, columns = self.core.linear.shape
        return rows, columns + 1, rows * (columns + 1 + self.units)

    @property
    def count(self) -> int:
        """The number of weights in one network."""
        return self.sizes[2] + self.units * self.sizes[1]

    def start(self, networks: int, rng: np.random.Generator) -> Floats:
        """Draw starting weights, with which each network is still the linear core."""
        _, entries, first = self.sizes
        weights = np.zeros((networks, self.count))
        weights[:, first:] = rng.standard_normal(weights[:, first:].shape)
        return np.asarray(weights * STARTING_SLOPE / entries**0.5)

    def dynamics(self, weights: Floats) -> Dynamics:
        """Build the maps that these weights stand for."""
        rows, entries, first = self.sizes
        outer = weights[..., :first].reshape(*weights.shape[:-1], rows, -1) * self.pace[:, None]
        inner = weights[..., first:].reshape(*weights.shape[:-1], self.units, entries)
        return replace(
            self.core.plus(outer[..., : entries - 1], outer[..., entries - 1]),
            layers=(Layer(inner[..., :-1], inner[..., -1]),),
            exit=outer[..., entries:],
        )

    def stable(self, weights: Floats) -> Bools:
        """Say of each network whether its linear path has no pole beyond `slowest`."""
        size = self.core.states
        poles = np.linalg.eigvals(self.dynamics(weights).linear[:, :size, :size])
        return np.asarray(np.abs(poles).max(axis=1) <= self.slowest)
