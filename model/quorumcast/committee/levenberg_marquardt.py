"""Levenberg–Marquardt for a batch of networks, with weight decay and an early stop.

Each network minimises E(w) + Σ λᵢwᵢ², where E is its `Objective`. With half-gradient g and
Gauss–Newton half-curvature G, a step solves

    (G + Λ + μI) · δ = −(g + Λw).

The damping μ follows the ratio of the gain to its prediction (Nielsen 1999), which wastes fewer
steps than the factor of ten that the papers' toolbox used. Each network has its own μ and λ and
leaves the batch when it stops, so none affects another.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.linalg import lapack

from quorumcast.committee.decay import ROUNDING, determined, evidence_decay, starting_decay
from quorumcast.committee.generalisation import Monitor
from quorumcast.committee.network import Topology
from quorumcast.committee.objective import Objective
from quorumcast.committee.recipe import Decay
from quorumcast.committee.task import Bools, Floats, Ints

ATTEMPTS = 6  # at raising the damping within one epoch
EVIDENCE_EVERY = 3  # epochs: an update costs as much as two steps


class StopReason(StrEnum):
    EPOCH_LIMIT = "epoch_limit"
    CONVERGED = "converged"
    EARLY_STOP = "early_stop"


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """When to stop. With a monitor, the weights at its lowest estimate are the result."""

    epochs: int
    decay: Decay = "none"
    rise: float = 0.2  # stop this far above the lowest estimate
    slack: float = 0.0  # later weights within this share of it count as just as good
    patience: int = 1_000  # or this many epochs after it
    tolerance: float = 1e-4  # or when two steps gain less than this share each
    tick: Callable[[], None] = lambda: None


@dataclass(frozen=True, kw_only=True)
class Trained:
    """curves: (n_epochs + 1, 2, n_networks), training error and estimate; NaN after the stop."""

    weights: Floats
    decay: Floats
    curves: Floats
    best_epoch: Ints
    stops: tuple[StopReason, ...]


def train(
    objective: Objective,
    weights: Floats,
    schedule: Schedule,
    monitor: Monitor | None = None,
    free: Bools | None = None,
) -> Trained:
    """Train from `weights`. Where `free` is false, a weight keeps its value."""
    batch = _Batch.start(objective, weights, schedule.decay, free)
    count = len(weights)
    best, best_decay = weights.copy(), batch.decay.copy()
    lowest, best_epoch = np.full(count, np.inf), np.zeros(count, dtype=np.int64)
    curves = np.full((schedule.epochs + 1, 2, count), np.nan)
    stops = np.full(count, StopReason.EPOCH_LIMIT, dtype=object)
    active, stalled = np.arange(count), np.zeros(count, dtype=bool)
    gains = np.full(count, np.inf)
    counted = monitor is not None and monitor.estimate in ("aic", "fpe", "mdl")
    for epoch in range(schedule.epochs + 1):
        schedule.tick()
        error = estimate = batch.error / batch.rows
        if monitor is not None:
            estimate = monitor(active, objective.losses(batch.errors), batch.parameters)
        curves[epoch][:, active] = error, estimate
        lowest[active] = np.minimum(lowest[active], estimate)
        better = (estimate <= (1 + schedule.slack) * lowest[active]) | (monitor is None)
        chosen = active[better]
        best[chosen], best_decay[chosen] = batch.weights[better], batch.decay[better]
        best_epoch[chosen] = epoch
        overfit = estimate > (1 + schedule.rise) * lowest[active]
        overfit |= epoch - best_epoch[active] >= schedule.patience
        stops[active[stalled]] = StopReason.CONVERGED
        stops[active[overfit]] = StopReason.EARLY_STOP
        going = np.flatnonzero(~(overfit | stalled))
        if epoch == schedule.epochs or not len(going):
            break
        if len(going) < len(active):
            active, batch = active[going], batch.only(going)
        by_evidence = schedule.decay == "evidence" and epoch % EVIDENCE_EVERY == 1
        gains, previous = batch.advance(by_evidence, counted), gains[going]
        stalled = (gains <= 0) | (gains + previous < 2 * schedule.tolerance)
    return Trained(
        weights=best,
        decay=best_decay,
        curves=curves[: epoch + 1],
        best_epoch=best_epoch,
        stops=tuple(stops),
    )


@dataclass
class _Batch:
    """The networks that are still training."""

    objective: Objective
    weights: Floats
    errors: Floats
    error: Floats
    rows: Floats
    decay: Floats
    damping: Floats
    parameters: Floats
    free: Bools

    @classmethod
    def start(
        cls, objective: Objective, weights: Floats, rule: Decay, free: Bools | None
    ) -> "_Batch":
        errors = objective.errors(weights)
        error = objective.total(errors)
        rows = np.maximum(objective.emphasis.sum(axis=1), 1e-300)
        decay = starting_decay(rule, objective, weights, error)
        free = np.ones(weights.shape, dtype=bool) if free is None else free
        parameters = free.sum(axis=1).astype(np.float64)
        damping = np.full(len(weights), np.nan)
        return cls(objective, weights.copy(), errors, error, rows, decay, damping, parameters, free)

    def only(self, some: Ints) -> "_Batch":
        arrays = {name: value[some] for name, value in vars(self).items() if name != "objective"}
        return replace(self, objective=self.objective.only(some), **arrays)

    def advance(self, by_evidence: bool, count_parameters: bool) -> Floats:
        """Take one step, and return the share of its cost that each network gained."""
        curvature, gradient = self.objective.normal_equations(self.weights, self.errors)
        if not self.free.all():
            curvature *= self.free[:, None] & self.free[:, :, None]
        if by_evidence or count_parameters:
            shares = determined(curvature, self.decay)
            self.parameters = shares.sum(axis=1)
            if by_evidence:
                self.decay = evidence_decay(
                    self.objective, self.weights, self.error, shares, self.decay
                )
        diagonal = curvature.diagonal(axis1=1, axis2=2)
        if np.isnan(self.damping[0]):
            self.damping = _first_damping(self.objective.topology) * diagonal.mean(axis=1) + 1e-12
        gradient = (gradient + self.decay * self.weights) * self.free
        ridge = self.decay + ROUNDING * diagonal
        cost = self.error + np.vecdot(self.decay, self.weights**2)
        gain = np.zeros(len(cost))
        trying = np.arange(len(cost))
        for attempt in range(ATTEMPTS):
            damped = ridge[trying] + self.damping[trying, None]
            step = _solve(curvature, damped, -gradient[trying], trying)
            gain[trying] = self._try(trying, step, gradient[trying], cost[trying])
            trying = trying[gain[trying] <= 0]
            if not len(trying):
                break
            floor = 1e-8 * 10.0**attempt * diagonal[trying].mean(axis=1)
            self.damping[trying] = np.maximum(self.damping[trying] * 5.0 ** (attempt + 1), floor)
        return np.asarray(gain / np.maximum(cost, 1e-300))

    def _try(self, some: Ints, step: Floats, gradient: Floats, cost: Floats) -> Floats:
        """Keep the steps that lower the cost, and return every step's gain."""
        weights = self.weights[some] + step
        errors = self.objective.errors(weights)
        error = np.vecdot(self.objective.losses(errors), self.objective.emphasis[some])
        gain: Floats = cost - error - np.vecdot(self.decay[some], weights**2)
        predicted = np.vecdot(step, self.damping[some, None] * step - gradient)
        good = gain > 0
        kept = some[good]
        self.weights[kept], self.errors[kept] = weights[good], errors[good]
        self.error[kept] = error[good]
        ratio = np.minimum(gain[good] / np.maximum(predicted[good], gain[good]), 1)
        self.damping[kept] *= np.maximum(1 / 3, 1 - (2 * ratio - 1) ** 3)
        return gain


def _first_damping(topology: Topology) -> float:
    """As a share of the mean curvature. A skip path starts at its least squares, so it is near."""
    return 0.0 if not topology.hidden else 1e-3 if topology.skip else 0.2


def _solve(curvature: Floats, ridge: Floats, right: Floats, networks: Ints) -> Floats:
    """Cholesky solutions; zero where the matrix is not positive definite."""
    steps, diagonals = np.zeros_like(right), curvature.diagonal(axis1=1, axis2=2)[networks] + ridge
    matrix = np.empty(curvature.shape[1:])  # one buffer, which stays in the cache
    diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
    for index, network in enumerate(networks.tolist()):
        matrix[:], diagonal[:] = curvature[network], diagonals[index]
        _, step, failed = lapack.dposv(matrix.T, right[index], lower=1, overwrite_a=1)
        if not failed:
            steps[index] = step
    return np.where(np.isfinite(steps), steps, 0)


def backpropagate(objective: Objective, weights: Floats, epochs: int) -> Floats:
    """Batch gradient descent. A network's rate grows while its error falls, and halves if not."""
    weights = weights.copy()
    errors = objective.errors(weights)
    rate = 0.5 / np.maximum(objective.emphasis.sum(axis=1), 1)
    for _ in range(epochs):
        _, gradient = objective.normal_equations(weights, errors)
        tried = weights - rate[:, None] * gradient
        tried_errors = objective.errors(tried)
        good = objective.total(tried_errors) < objective.total(errors)
        weights[good], errors[good] = tried[good], tried_errors[good]
        rate *= np.where(good, 1.2, 0.5)
    return weights
