"""The weighted error of a batch of networks over shared windows, with its derivatives.

Networks train in single precision, which halves the time and is far below any data's noise. They
forecast in double precision.
"""

from dataclasses import dataclass, replace

import numpy as np

from quorumcast.committee.network import Topology
from quorumcast.committee.rollout import Windows, roll, trajectory_jacobian
from quorumcast.committee.task import Floats, Ints

# Errors are cut off here, in standard deviations, so that a diverged trajectory stays comparable.
DIVERGED = 1e6
# Networks are differentiated in groups whose Jacobians fit the processor's cache.
JACOBIAN_ENTRIES = 400_000
# glibc gives freed memory back to the system unless it has seen a larger block freed. Without
# this, faulting each epoch's arrays in again takes a fifth of the training time.
np.empty(30 << 20, dtype=np.uint8)


@dataclass(frozen=True, kw_only=True)
class Objective:
    """Σ emphasis · ρ(error) for each network. A row is one (window, step, output).

    ρ is the square or, with a `knee`, 2k²(√(1 + e²/k²) − 1), which turns linear past k.

    targets: (n_rows,)
    emphasis: (n_networks, n_rows); zero where a network must not learn
    knee: (n_rows,)
    repeats: how many rows carry one row's worth of independent evidence
    """

    topology: Topology
    windows: Windows
    targets: Floats
    emphasis: Floats
    knee: Floats | None = None
    repeats: float = 1.0

    def only(self, networks: Ints) -> "Objective":
        return replace(self, emphasis=self.emphasis[networks])

    def errors(self, weights: Floats) -> Floats:
        """Forecast less target: (n_networks, n_rows)."""
        single = weights.astype(np.float32) if self.topology.hidden else weights
        forecasts = roll(self.topology, single, self.windows).reshape(len(weights), -1)
        return np.fmax(np.fmin(forecasts - self.targets, DIVERGED), -DIVERGED)

    def losses(self, errors: Floats) -> Floats:
        squares = errors * errors
        if self.knee is None:
            return squares
        return np.asarray(2 * squares / (1 + np.sqrt(1 + squares / self.knee**2)))

    def total(self, errors: Floats) -> Floats:
        total: Floats = np.vecdot(self.losses(errors), self.emphasis)
        return total

    def normal_equations(self, weights: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """Half the Gauss–Newton curvature (n, n_weights, n_weights) and half the gradient."""
        count, size = weights.shape
        emphasis = self.emphasis
        if self.knee is not None:
            emphasis = emphasis / np.sqrt(1 + (errors / self.knee) ** 2)
        scale = np.sqrt(emphasis).astype(np.float32)
        scaled = (scale * errors).astype(np.float32)
        trajectory = (errors + self.targets).astype(np.float32)
        trajectory = trajectory.reshape(count, -1, self.windows.steps, self.topology.outputs)
        single = weights.astype(np.float32)
        curvature, gradient = np.empty((count, size, size)), np.empty((count, size))
        stride = max(1, JACOBIAN_ENTRIES // (size * len(self.targets)))
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, count, stride):
                some = slice(start, start + stride)
                jacobian = trajectory_jacobian(
                    self.topology, single[some], self.windows, trajectory[some], scale[some]
                )
                curvature[some] = jacobian @ jacobian.mT
                gradient[some] = np.matvec(jacobian, scaled[some])
        lost = ~np.isfinite(curvature.diagonal(axis1=1, axis2=2).sum(axis=1) + gradient.sum(axis=1))
        curvature[lost], gradient[lost] = 0, 0  # a network whose rollout overflowed takes no step
        return curvature, gradient
