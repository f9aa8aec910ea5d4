"""Where a map comes to rest under constant drivers, and how it behaves there.

Newton's method solves x = f(x, u), from the end of a free run or from a given guess. It finds an
unstable rest too, which a free run never would.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats
from quorumcast.committee.members.state_space.dynamics import Dynamics

SETTLING_STEPS, NEWTON_STEPS = 100, 40  # The steps of the free run, and the most of Newton's.
MAX_POLES = 128  # The poles of a map with more states than this are not worked out.
NEUTRAL = 1e-7  # A pole this close to one is an integrator's.
# In standard deviations: the error that ends Newton's method, its longest step, and the farthest
# that a free run may take the outputs and still serve as its start.
TOLERANCE, LONGEST_STEP, FARTHEST_GUESS = 1e-11, 1.0, 4.0
MIN_SINGULAR_VALUE = 1e-3 * NEUTRAL  # A direction with less is an integrator's, and is not moved.


@dataclass(frozen=True)
class Equilibrium:
    """A state in which a map stays under constant drivers. Leading axes run over several maps.

    levels: (…, n_columns), the outputs beside the drivers
    slopes: the map's derivatives there
    found: whether Newton's method converged
    """

    state: Floats
    levels: Floats
    slopes: Floats
    found: Bools

    def largest_poles(self) -> Floats:
        """Return the modulus of each map's largest pole, or NaN if it has too many states."""
        size = self.state.shape[-1]
        if size > MAX_POLES:
            return np.full(self.found.shape, np.nan)
        poles = np.linalg.eigvals(self.slopes[..., :size, :size])
        return np.broadcast_to(np.abs(poles).max(axis=-1, initial=0), self.found.shape)


@dataclass(frozen=True)
class Statics:
    """A solver for the equilibria of a map, with the scales of its columns and of its states."""

    dynamics: Dynamics
    scale: Floats
    state_scale: Floats

    def settled(self, state: Floats, levels: Floats) -> Floats:
        """Return the state after a while at `levels`, unless that takes the outputs far off."""
        dynamics, taps = self.dynamics, self.dynamics.steady(levels)
        taps = np.broadcast_to(taps, (SETTLING_STEPS, *state.shape[:-1], taps.shape[-1]))
        with np.errstate(over="ignore", invalid="ignore"):
            end, outputs = np.split(dynamics.run(state, taps)[-1], [dynamics.states], axis=-1)
        own = slice(dynamics.outputs)
        near = np.abs(outputs - levels[..., own]) < FARTHEST_GUESS * self.scale[own]
        return np.where(near.all(axis=-1, keepdims=True), end, state)

    def rest(self, state: Floats, levels: Floats, free: int = 0) -> Equilibrium:
        """Find the equilibrium nearest to `state`. The last `free` columns may move too."""
        dynamics, size, width = self.dynamics, self.dynamics.states, levels.shape[-1]
        levels = np.broadcast_to(levels, (*state.shape[:-1], width)).copy()
        moved = np.arange(width - free, width)
        sums = (dynamics.taps[:, :1] == moved) * self.scale[moved]
        enough = TOLERANCE * (1 + np.abs(levels / self.scale).max())
        for _ in range(NEWTON_STEPS):
            joint, signals = dynamics.step(state, dynamics.drive(dynamics.steady(levels)))
            slopes, gaps = dynamics.slopes(signals), (joint[..., :size] - state) / self.state_scale
            found = np.abs(gaps).max(axis=-1, initial=0) < enough
            if found.all():
                break
            by_state = (np.eye(size) - slopes[..., :size, :size]) * self.state_scale
            design = np.concatenate([by_state, -slopes[..., :size, size:] @ sums], axis=-1)
            change = np.matvec(_inverse(design / self.state_scale[:, None]), gaps)
            if dynamics.layers:
                change /= np.maximum(np.abs(change).max(axis=-1, keepdims=True) / LONGEST_STEP, 1)
            if np.abs(change).max() < enough:
                break
            state = state + change[..., :size] * self.state_scale
            levels[..., moved] += change[..., size:] * self.scale[moved]
        levels[..., : dynamics.outputs] = joint[..., size:]
        return Equilibrium(state, levels, slopes, found)


def _inverse(matrices: Floats) -> Floats:
    """The pseudo-inverse that leaves an integrator where it is."""
    left, sizes, right = np.linalg.svd(matrices, full_matrices=False)
    inverted = np.where(sizes > MIN_SINGULAR_VALUE, 1 / np.maximum(sizes, TINY), 0)
    return np.asarray(right.mT * inverted[..., None, :] @ left.mT)
