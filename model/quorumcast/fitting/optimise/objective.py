"""The weighted error of a batch of networks over shared windows, with its derivatives.

Networks train in single precision, which halves the time and is far below any data's noise. They
forecast in double precision.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.committee.members.lags.network import Signals, Topology
from quorumcast.committee.members.lags.rollout import RolloutWindows, inputs_along, roll
from quorumcast.fitting.optimise.jacobian import trajectory_jacobian

# Errors are cut off here, in standard deviations, so that a diverged trajectory stays comparable.
DIVERGED = 1e6
# Networks are differentiated in groups whose Jacobians fit the processor's cache.
JACOBIAN_ENTRIES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Objective:
    """The weighted error that each network of a batch minimises: Σ emphasis · ρ(error).

    A row is one (window, step, output).

    ρ is the square or, with a `knee`, 2k²(√(1 + e²/k²) − 1), which turns linear past k.

    targets: (n_rows,)
    emphasis: (n_networks, n_rows); zero where a network must not learn
    knee: (n_rows,)
    repeats: how many rows carry one row's worth of independent evidence
    """

    topology: Topology
    windows: RolloutWindows
    targets: Floats
    emphasis: Floats
    knee: Floats | None = None
    repeats: float = 1.0

    def only(self, networks: Ints) -> "Objective":
        """Return the objective of some of the networks."""
        return replace(self, emphasis=self.emphasis[networks])

    @cached_property
    def independent_rows(self) -> Floats:
        """How many rows' worth of evidence each network learns from."""
        return np.asarray(np.maximum(np.count_nonzero(self.emphasis, axis=1), 1) / self.repeats)

    def errors(self, weights: Floats) -> Floats:
        """Return each forecast less its target: (n_networks, n_rows)."""
        forecasts = roll(self.topology, self.topology.as_trained(weights), self.windows)
        errors = forecasts.reshape(len(weights), -1) - self.targets
        return np.fmax(np.fmin(errors, DIVERGED), -DIVERGED)

    def losses(self, errors: Floats) -> Floats:
        """Return ρ of each error."""
        squares = errors * errors
        if self.knee is None:
            return squares
        return np.asarray(2 * squares / (1 + np.sqrt(1 + squares / self.knee**2)))

    def total(self, errors: Floats) -> Floats:
        """Return each network's weighted sum of losses."""
        total: Floats = np.vecdot(self.losses(errors), self.emphasis)
        return total

    def normal_equations(self, weights: Floats, errors: Floats) -> tuple[Signals, Signals]:
        """Return half the Gauss–Newton curvature (n, n_weights, n_weights) and gradient."""
        count, size = weights.shape
        emphasis = self.emphasis
        if self.knee is not None:
            emphasis = emphasis / np.sqrt(1 + (errors / self.knee) ** 2)
        scale, chosen = np.sqrt(emphasis), self._used_windows
        rows = np.array([scale, scale * errors, errors + self.targets], dtype=np.float32)
        if chosen is not None:
            rows = rows.reshape(3, count * self.windows.count, -1)
            rows = rows.take(chosen + self.windows.count * np.arange(count)[:, None], axis=1)
        scale, scaled, trajectory = rows.reshape(3, count, -1)
        trajectory = trajectory.reshape(count, -1, self.windows.steps, self.topology.outputs)
        single = weights.astype(np.float32)
        curvature = np.empty((count, size, size), dtype=np.float32)
        gradient = np.empty((count, size), dtype=np.float32)
        stride = max(1, JACOBIAN_ENTRIES // (size * scale.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, count, stride):
                some = slice(start, start + stride)
                own = None if chosen is None else chosen[some]
                inputs = inputs_along(self.windows, trajectory[some], own)
                jacobian = trajectory_jacobian(
                    self.topology, single[some], self.windows, inputs, scale[some]
                )
                np.matmul(jacobian, jacobian.mT, out=curvature[some])
                np.matvec(jacobian, scaled[some], out=gradient[some])
            lost = ~np.isfinite((curvature.diagonal(axis1=1, axis2=2) + gradient).sum(axis=1))
        if lost.any():  # a network whose rollout overflowed takes no step
            curvature[lost], gradient[lost] = 0, 0
        return curvature, gradient

    @cached_property
    def _used_windows(self) -> Ints | None:
        """The windows that each network learns from, padded to equally many. None for all."""
        used = self.emphasis.reshape(len(self.emphasis), self.windows.count, -1).any(axis=2)
        most = max(int(used.sum(axis=1).max()), 1)
        if most == self.windows.count:
            return None
        return np.argsort(~used, axis=1, kind="stable")[:, :most]
