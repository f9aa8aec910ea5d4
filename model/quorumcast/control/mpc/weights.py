"""The quadratic part of the control problem's cost, and the moves that are free in it.

Only the moves at some steps, the knots, are unknowns. Those between two knots lie on a straight
line, and those after the last knot are held. A controller applies only its first move, which
hardly depends on the detail of late ones. So in a long horizon the knots lie ever further apart,
which keeps the solver quick and its memory small.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from quorumcast.basics.arrays import Floats, Ints

# The solver's memory grows with the steps times the knots, so by default that product is kept to
# this budget: every move of a horizon up to 24 is free. Fewer knots than these would cost tracking.
KNOT_BUDGET, MIN_KNOTS = 600, 10
CONTROL_WEIGHT = 0.01  # By default this share of the move penalty: a return in tens of rows.


@cache
def spaced_knots(steps: int) -> tuple[int, ...]:
    """Return the default knots: every step at first, and then in equal ratios up to the last."""
    count, knots = min(steps, max(KNOT_BUDGET // steps, MIN_KNOTS)), [0]
    for left in range(count - 1, 0, -1):
        ratio = (steps / (knots[-1] + 1)) ** (1 / left)
        knots.append(max(round((knots[-1] + 1) * ratio) - 1, knots[-1] + 1))
    return tuple(knots)


@dataclass(frozen=True, kw_only=True)
class CostWeights:
    """The weights of the squares in the cost, which with the observer decide the loop's margins.

    steps: the horizon. knots: the steps whose moves are free, from 0.
    weight: (n_targets,). move_penalty, control_weight: (n_controls,), NaN until they are tuned.
    """

    steps: int
    knots: tuple[int, ...]
    weight: Floats
    move_penalty: Floats
    control_weight: Floats

    @cached_property
    def key(self) -> tuple[int, tuple[int, ...], bytes]:
        """A hashable value that is equal for equal weights."""
        arrays = np.concatenate([self.weight, self.move_penalty, self.control_weight])
        return self.steps, self.knots, arrays.tobytes()

    def completed(self, move_penalty: Floats) -> "CostWeights":
        """Fill in this move penalty where none was given, and control weights to suit it."""
        moving = np.where(np.isnan(self.move_penalty), move_penalty, self.move_penalty)
        usual = CONTROL_WEIGHT * np.maximum(moving, move_penalty)
        pulling = np.where(np.isnan(self.control_weight), usual, self.control_weight)
        return replace(self, move_penalty=moving, control_weight=pulling)

    @cached_property
    def free(self) -> Ints:
        """The knots, as an index."""
        return np.array(self.knots)

    @cached_property
    def intervals(self) -> Floats:
        """The steps (n_knots, 1) since the knot before, or for the first since the last move."""
        return np.diff(self.free, prepend=-1.0)[:, None]

    @cached_property
    def interpolation(self) -> Floats:
        """The matrix (n_steps, n_knots) from the free moves of one control to all its moves."""
        steps = np.arange(self.steps)
        return np.array([np.interp(steps, self.free, own) for own in np.eye(len(self.free))]).T

    @cached_property
    def _expansion(self) -> Floats:
        return np.asarray(np.kron(self.interpolation, np.eye(len(self.move_penalty))), np.float64)

    def by_free_moves(self, by_moves: Floats) -> Floats:
        """Turn derivatives by all moves (…, n_steps × n_controls) into those by the free moves."""
        return by_moves if len(self.knots) == self.steps else by_moves @ self._expansion

    @cached_property
    def differences(self) -> Floats:
        """The matrix from the free moves to their changes."""
        size = len(self.knots) * len(self.move_penalty)
        return np.eye(size) - np.eye(size, k=-len(self.move_penalty))

    @cached_property
    def _on_moves(self) -> Floats:
        moving = (self.move_penalty / self.intervals).ravel()
        pulling = np.kron(self.interpolation.T @ self.interpolation, np.diag(self.control_weight))
        return np.asarray(self.differences.T * moving @ self.differences + pulling)

    def hessian(self, by_free: Floats) -> Floats:
        """Return half the cost's Hessian by the free moves.

        by_free: (…, n_steps, n_targets, n_free_moves), the targets' derivatives
        """
        weighted = by_free * np.sqrt(self.weight)[:, None]
        design = weighted.reshape(*by_free.shape[:-3], -1, by_free.shape[-1])
        return design.mT @ design + self._on_moves
