"""Levenberg–Marquardt for a batch of networks, with weight decay and an early stop.

Each network minimises E(w) + Σ λᵢwᵢ², where E is its `Objective`. With half-gradient g and
Gauss–Newton half-curvature G, a step solves

    (G + Λ + μI) · δ = −(g + Λw) + μβ·δ₋,

where δ₋ is the step before. So μ pulls a step towards βδ₋, where the usual method pulls it towards
zero. Along the flat valleys that μ governs this is momentum, which saves a third of the epochs and
costs nothing. It fades with μ, so the end is still Gauss–Newton.

The damping is μ as a share of G's mean diagonal. It follows Nielsen's rule in `damping.py`, which
wastes fewer steps than the factor of ten that the papers' toolbox used. Each network has its own μ
and λ and leaves the batch when it stops, so none affects another.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.linalg import lapack

from quorumcast.basics.arrays import TINY, Bools, Floats, Ints
from quorumcast.committee.members.lags.network import Signals, Topology
from quorumcast.fitting.optimise.damping import DampingSchedule
from quorumcast.fitting.optimise.decay import (
    ROUNDING,
    determined,
    evidence_decay,
    noise_of,
    starting_decay,
)
from quorumcast.fitting.optimise.early_stop import ErrorEstimate
from quorumcast.fitting.optimise.objective import Objective
from quorumcast.options import Decay

EVIDENCE_EVERY = 3  # The decay is updated once in so many epochs, as that costs two steps.
DAMPING = DampingSchedule(
    first=1.0, easing=1 / 3, raising=5.0, acceleration=5.0, tries=6, least_raised=1e-8
)
# A skip path starts at its least squares, so such a network is near its goal and needs less.
FIRST_DAMPING_WITH_SKIP = 1e-3
MIN_MU = 1e-12  # This keeps the equations of an undamped linear model solvable.
_KEPT = ("weights", "decay", "damping", "error")  # These are kept of each network's best epoch.


class StopReason(StrEnum):
    """Why a network's training ended."""

    EPOCH_LIMIT = "epoch_limit"
    CONVERGED = "converged"
    EARLY_STOP = "early_stop"


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The settings of one stage of training, above all when it stops.

    With an estimate of the error on new data, the weights at its lowest value are the result.
    """

    epochs: int
    decay: Decay = "none"
    momentum: float = 0.75  # β
    rise: float = 0.2  # stop this far above the lowest estimate
    slack: float = 0.0  # later weights within this share of it count as just as good
    patience: int = 1_000  # or this many epochs after it
    tolerance: float = 1e-4  # or when two steps gain less than this share each
    tick: Callable[[], None] = lambda: None


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """The networks after one stage of training, each at its best epoch.

    noise: each network's error for one independent row, which its decay is in proportion to
    curves: (n_epochs + 1, 2, n_networks), training error and estimate; NaN after the stop
    """

    weights: Floats
    decay: Floats
    noise: Floats
    damping: Floats
    curves: Floats
    best_epoch: Ints
    stops: tuple[StopReason, ...]


def train(
    objective: Objective,
    start: Floats | TrainingResult,
    schedule: Schedule,
    estimator: ErrorEstimate | None = None,
    free: Bools | None = None,
) -> TrainingResult:
    """Train from some weights, or go on from an earlier stage with its damping and decay.

    Where `free` is false, a weight keeps its value.
    """
    batch = _Batch.start(objective, start, schedule.decay, free)
    count, best = len(batch.weights), {name: getattr(batch, name).copy() for name in _KEPT}
    lowest, best_epoch = np.full(count, np.inf), np.zeros(count, dtype=np.int64)
    curves = np.full((schedule.epochs + 1, 2, count), np.nan)
    stops = np.full(count, StopReason.EPOCH_LIMIT, dtype=object)
    active, stalled = np.arange(count), np.zeros(count, dtype=bool)
    gains = np.full(count, np.inf)
    counted = estimator is not None and estimator.penalty is not None
    for epoch in range(schedule.epochs + 1):
        schedule.tick()
        error = estimate = batch.error / batch.rows
        if estimator is not None:
            estimate = estimator(active, objective.losses(batch.errors), batch.parameters)
        curves[epoch][:, active] = error, estimate
        lowest[active] = least = np.minimum(lowest[active], estimate)
        better = slice(None) if estimator is None else estimate <= (1 + schedule.slack) * least
        chosen = active[better]
        for name, values in best.items():
            values[chosen] = getattr(batch, name)[better]
        best_epoch[chosen] = epoch
        overfit = estimate > (1 + schedule.rise) * least
        overfit |= best_epoch[active] <= epoch - schedule.patience
        (going,) = (~(overfit | stalled)).nonzero()
        if len(going) < len(active):
            stops[active[stalled]] = StopReason.CONVERGED
            stops[active[overfit]] = StopReason.EARLY_STOP
            active, batch, gains = active[going], batch.only(going), gains[going]
        if epoch == schedule.epochs or not len(going):
            break
        by_evidence = schedule.decay == "evidence" and epoch % EVIDENCE_EVERY == 1
        gains, previous = batch.advance(schedule.momentum, by_evidence, counted), gains
        stalled = (gains <= 0) | (gains + previous < 2 * schedule.tolerance)
    return TrainingResult(
        noise=noise_of(objective, best.pop("error")),
        **best,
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
    last_step: Floats
    parameters: Floats
    free: Bools

    @classmethod
    def start(
        cls, objective: Objective, start: Floats | TrainingResult, rule: Decay, free: Bools | None
    ) -> "_Batch":
        weights = start.weights if isinstance(start, TrainingResult) else start
        errors = objective.errors(weights)
        error = objective.total(errors)
        earlier = start if isinstance(start, TrainingResult) and objective.topology.hidden else None
        damping = np.full(len(weights), _first_damping(objective.topology))
        if earlier:
            damping = np.minimum(damping, earlier.damping)
        if earlier and rule == "evidence":
            decay = earlier.decay * (noise_of(objective, error) / (earlier.noise + TINY))[:, None]
        else:
            decay = starting_decay(rule, objective, weights, error)
        free = np.ones(weights.shape, dtype=bool) if free is None else free
        return cls(
            objective=objective,
            weights=weights.copy(),
            errors=errors,
            error=error,
            rows=np.maximum(objective.emphasis.sum(axis=1), TINY),
            decay=decay,
            damping=damping,
            last_step=np.zeros_like(weights),
            parameters=free.sum(axis=1).astype(np.float64),
            free=free,
        )

    def only(self, some: Ints) -> "_Batch":
        arrays = {name: value[some] for name, value in vars(self).items() if name != "objective"}
        return replace(self, objective=self.objective.only(some), **arrays)

    def advance(self, momentum: float, by_evidence: bool, count_parameters: bool) -> Floats:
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
        diagonal = curvature.diagonal(axis1=1, axis2=2).astype(np.float64)
        typical = diagonal.sum(axis=1) / diagonal.shape[1]
        diagonal = (1 + ROUNDING) * diagonal + self.decay
        shrinking = self.decay * self.weights
        gradient = (gradient + shrinking) * self.free
        cost = self.error + np.vecdot(shrinking, self.weights)
        gain, networks = np.zeros(len(cost)), np.arange(len(cost))

        def attempt(waiting: Bools, failures: int) -> Floats:
            some = waiting if failures else slice(None)
            mu, own = (self.damping * typical + MIN_MU)[some, None], gradient[some]
            # The momentum may be what failed, so each failure halves it.
            right = mu * (momentum / 2**failures * self.last_step[some]) - own
            step = _solve(curvature, diagonal[some] + mu, right, networks[some])
            predicted = np.vecdot(step, mu * step - right - 2 * own)
            gain[some] = gained = self._try(networks[some], step, cost[some])
            ratio = np.zeros(len(cost))
            ratio[some] = gained / np.maximum(predicted, np.maximum(gained, TINY))
            return ratio

        DAMPING.iterate(self.damping, attempt)
        return np.asarray(gain / np.maximum(cost, TINY))

    def _try(self, some: Ints, step: Floats, cost: Floats) -> Floats:
        """Keep the steps that lower the cost, and return their gains. The others gain zero."""
        weights = self.weights.take(some, axis=0) + step
        errors = self.objective.errors(weights)
        error = np.vecdot(self.objective.losses(errors), self.objective.emphasis.take(some, axis=0))
        gain: Floats = cost - error - np.vecdot(self.decay.take(some, axis=0) * weights, weights)
        good = slice(None) if gain.min() > 0 else gain > 0
        kept = some[good]
        self.weights[kept], self.errors[kept] = weights[good], errors[good]
        self.error[kept], self.last_step[kept] = error[good], step[good]
        return np.fmax(gain, 0)


def _first_damping(topology: Topology) -> float:
    if not topology.hidden:
        return 0.0
    return FIRST_DAMPING_WITH_SKIP if topology.skip else DAMPING.first


def _solve(curvature: Signals, diagonals: Floats, right: Floats, networks: Ints) -> Floats:
    """Cholesky solutions with these diagonals; zero where a matrix is not positive definite."""
    steps = right.copy()
    matrix = np.empty(curvature.shape[1:])  # one buffer, which stays in the cache
    diagonal, columns = matrix.reshape(-1)[:: len(matrix) + 1], matrix.T
    for network, damped, step in zip(networks.tolist(), diagonals, steps, strict=True):
        matrix[...], diagonal[...] = curvature[network], damped
        if lapack.dposv(columns, step, lower=1, overwrite_a=1, overwrite_b=1)[2]:
            step.fill(0)
    return np.where(np.isfinite(steps), steps, 0)
