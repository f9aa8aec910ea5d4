"""Where each network comes to rest under constant drivers, and how it behaves there.

A rest solves y = g(y, u), where g is one step from a history that is constant at (y, u).
Newton's method finds it, from the end of a free run or from a given guess. It finds an unstable
rest too, which a free run never would.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.arrays import Bools, Floats
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.lags.network import Derivatives, Signals, predict
from quorumcast.control.plant.state_space import feedback_depth

SETTLING_STEPS, NEWTON_STEPS = 100, 40
MOST_POLES = 128
# In standard deviations of the outputs:
TOLERANCE, LONGEST_STEP, FARTHEST_GUESS = 1e-11, 1.0, 4.0


@dataclass(frozen=True)
class Equilibrium:
    """One group's networks at several operating points. Arrays start (n_networks, n_points).

    outputs: (·, ·, n_outputs), in the data's units
    slopes: (·, ·, n_outputs, n_taps), of one step, all standardised
    """

    group: LagMembers
    outputs: Floats
    slopes: Floats
    found: Bools

    def pole_radii(self) -> Floats:
        """The modulus of each network's largest pole: below 1, a rest is stable.

        NaN for the long lags of a season, whose poles would take many seconds to find.
        """
        (columns, lags), outputs = self.group.embedding.taps, self.outputs.shape[2]
        size, fed = feedback_depth(self.group) * outputs, columns < outputs
        if size > MOST_POLES:
            return np.full(self.found.shape, np.nan)
        companion = np.tile(np.eye(size, k=-outputs), (*self.found.shape, 1, 1))
        companion[:, :, :outputs, (lags[fed] - 1) * outputs + columns[fed]] = self.slopes[..., fed]
        return np.asarray(np.abs(np.linalg.eigvals(companion)).max(axis=2))


def find_equilibrium(group: LagMembers, points: Floats, settle: bool = True) -> Equilibrium:
    """points: (n_points, n_columns), the drivers, beside a guess of what is forecast."""
    embedding, outputs = group.embedding, group.embedding.fed_back
    levels = np.repeat(embedding.standardise(points)[None], len(group.networks), axis=0)
    if settle:
        rows = group.depth + SETTLING_STEPS
        origins = group.depth + rows * np.arange(len(points))
        ends = group.run(np.repeat(points, rows, axis=0), origins, SETTLING_STEPS)[..., -1, :]
        ends = (ends - embedding.centre[:outputs]) / embedding.scale[:outputs]
        ends = ends.reshape(len(levels), len(points), outputs)
        near = (np.abs(ends) < FARTHEST_GUESS).all(axis=2)
        levels[near, :outputs] = ends[near]
    own_taps = (embedding.taps[0][:, None] == np.arange(outputs)).astype(np.float64)
    for _ in range(NEWTON_STEPS):
        stepped, slopes = _one_step(group, levels)
        gaps = stepped - levels[..., :outputs]
        found = np.abs(gaps).max(axis=2) < TOLERANCE
        if found.all():
            break
        change = np.matvec(np.linalg.pinv(np.eye(outputs) - slopes @ own_taps), gaps)
        length = np.abs(change).max(axis=2, keepdims=True)
        levels[..., :outputs] += change / np.maximum(length / LONGEST_STEP, 1)
    return Equilibrium(group, embedding.restore(levels[..., :outputs]), slopes, found)


def _one_step(group: LagMembers, levels: Floats) -> tuple[Signals, Floats]:
    """g and its slopes by the taps, at standardised `levels` (n_networks, n_points, n_columns)."""
    embedding, topology = group.embedding, group.topology
    inputs = embedding.projection @ levels[..., embedding.taps[0]].mT
    stepped = predict(topology, group.networks, inputs).mT
    slopes = Derivatives(topology, group.networks, inputs).by_inputs().mT @ embedding.projection
    return stepped, slopes.reshape(*stepped.shape, -1)
