"""Sequential quadratic programming with the Gauss–Newton Hessian.

Each iteration replaces the forecast by its tangent y + J·d, and lets DAQP solve

    minimise    ‖y + J·d − setpoint‖²_weight + ‖Δ(u + d)‖²_penalty + ‖s‖²_limit + damping · ‖d‖²
    subject to  the bounds and rate limits on u + d,  and  low ≤ y + J·d − s ≤ high.

The hard constraints are linear in u, so every iterate satisfies them, and the search may stop at
any time. The damping is Levenberg and Marquardt's: it grows when the tangent promised more than
the step gave, which makes up for the curvature that Gauss–Newton leaves out. Moves are measured
in their standard deviations, and the cost in `Problem.cost_scale`.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.members.protocol import Cells
from quorumcast.control.mpc.problem import Problem
from quorumcast.control.plant.response import Response
from quorumcast.control.results import Status

MAX_ITERATIONS = 100
# Converged: the tangent promises less than this share of the cost, or of one step's `cost_scale`.
RELATIVE_GAIN, ABSOLUTE_GAIN = 1e-7, 1e-12
LEAST_DAMPING, MOST_DAMPING = 1e-9, 1e12
_OPEN = 1e30  # DAQP's infinity


class Solution(NamedTuple):
    """moves: (n_steps, n_controls). point: their forecast, (n_steps, n_targets)."""

    moves: Floats
    point: Floats
    cost: float
    status: Status
    iterations: int


@dataclass(frozen=True)
class Predictor:
    """From moves to their free run, whose last rows are the horizon's. `cells` are the moves."""

    run: Callable[[Floats], Response]
    cells: Cells


def solve(problem: Problem, predictor: Predictor, moves: Floats, deadline: float) -> Solution:
    """Improve the feasible `moves` until they converge or `time.monotonic` passes `deadline`."""
    ahead = slice(-problem.steps, None)
    response = predictor.run(moves)
    cost = problem.cost(moves, response.point[ahead])
    damping, tangent = LEAST_DAMPING, None

    def stop(status: Status, iterations: int) -> Solution:
        return Solution(moves, response.point[ahead], cost, status, iterations)

    for iteration in range(MAX_ITERATIONS):
        if time.monotonic() > deadline:
            return stop("time_limit", iteration)
        if damping > MOST_DAMPING:
            return stop("stalled", iteration)
        if tangent is None:
            slopes = response.jacobian(predictor.cells)[ahead]
            tangent = _Tangent(problem, moves, response.point[ahead], slopes)
        trial = tangent.minimise(damping, deadline)
        if trial is None:
            damping = max(100 * damping, 1e-6)
            continue
        promised = cost - tangent.cost(trial)
        if promised <= RELATIVE_GAIN * cost + ABSOLUTE_GAIN * problem.cost_scale:
            return stop("converged", iteration + 1)
        outcome = predictor.run(trial)
        gained = cost - problem.cost(trial, outcome.point[ahead])
        damping = _next_damping(damping, gained / promised, promised / tangent.price(trial))
        if gained > 0:
            moves, response, tangent = trial, outcome, None
            cost = problem.cost(moves, response.point[ahead])
    return stop("iteration_limit", MAX_ITERATIONS)


def _next_damping(damping: float, kept: float, curvature: float) -> float:
    """`kept` is the share of the promise that came true, `curvature` the promise over ‖d‖²."""
    if kept > 0.75:
        return max(damping / 5, LEAST_DAMPING)
    if kept > 0.3:
        return damping
    # About the curvature that the tangent missed along this step.
    return damping + min(1 - kept, 4) * curvature


class _Tangent:
    """The quadratic programme at `moves`. Its unknowns are d, then the slacks s."""

    def __init__(self, problem: Problem, moves: Floats, point: Floats, slopes: Floats) -> None:
        self.problem, self.moves, self.point = problem, moves, point
        self.slopes = slopes.reshape(*point.shape, moves.size)
        self.scale = np.tile(problem.move_scale, problem.steps)
        with np.errstate(over="ignore", invalid="ignore"):  # `minimise` refuses what overflowed
            self.hessian, self.gradient = self._objective()
            self.rows, self.ends = self._constraints()

    def _objective(self) -> tuple[Floats, Floats]:
        problem, size = self.problem, self.moves.size
        tracking = np.sqrt(problem.weight / problem.cost_scale)
        moving = np.sqrt(problem.move_penalty / problem.cost_scale)
        design = self.scale * np.concatenate(
            [
                (self.slopes * tracking[:, None]).reshape(-1, size),
                np.tile(moving, problem.steps)[:, None] * self._differences(),
            ]
        )
        misses = (self.point - problem.setpoint) * tracking, problem.changes(self.moves) * moving
        hessian = np.eye(size + problem.steps * int((problem.limit_penalty > 0).sum()))
        hessian[:size, :size] = design.T @ design
        gradient = np.zeros(len(hessian))
        gradient[:size] = np.concatenate(misses, axis=None) @ design
        return hessian, gradient

    def _differences(self) -> Floats:
        return np.eye(self.moves.size) - np.eye(self.moves.size, k=-self.moves.shape[1])

    def _constraints(self) -> tuple[Floats, Floats]:
        """The rows of rates and limits; and the (low, high) of each unknown and of each row."""
        problem, size = self.problem, self.moves.size
        slacks = len(self.gradient) - size
        bounds = problem.bounds[:, None] - self.moves
        bounds[:, 0] = problem.first_bounds - self.moves[0]

        rated = np.tile(np.isfinite(problem.max_move), problem.steps)
        rated[: self.moves.shape[1]] = False
        rates = np.array([-problem.max_move, problem.max_move])[:, None]
        rates = (rates - problem.changes(self.moves)).reshape(2, -1) / self.scale

        limited = problem.limit_penalty > 0
        stiffness = np.sqrt(problem.limit_penalty[limited] / problem.cost_scale)
        outputs = (self.slopes[:, limited] * stiffness[:, None]).reshape(slacks, size) * self.scale
        limits = (problem.limits - self.point)[:, :, limited] * stiffness

        rows = np.block(
            [
                [self._differences()[rated], np.zeros((rated.sum(), slacks))],
                [outputs, -np.eye(slacks)],
            ]
        )
        free = np.full((2, slacks), [[-_OPEN], [_OPEN]])
        ends = [bounds.reshape(2, -1) / self.scale, free, rates[:, rated], limits.reshape(2, -1)]
        return rows, np.clip(np.concatenate(ends, axis=1), -_OPEN, _OPEN)

    def minimise(self, damping: float, deadline: float) -> Floats | None:
        """The best moves along the tangent, or None if DAQP does not find them."""
        import daqp

        if not (np.isfinite(self.hessian).all() and np.isfinite(self.rows).all()):
            return None
        size, hessian = self.moves.size, self.hessian.copy()
        hessian[np.diag_indices(size)] += damping
        step, _, flag, _ = daqp.solve(
            hessian,
            self.gradient,
            self.rows,
            self.ends[1],
            self.ends[0],
            primal_tol=1e-9,
            time_limit=max(deadline - time.monotonic(), 1e-6),
        )
        if flag < 1 or not np.isfinite(step).all():
            return None
        change = (step[:size] * self.scale).reshape(self.moves.shape)
        return self.problem.feasible(self.moves + change)

    def cost(self, moves: Floats) -> float:
        """The cost of `moves` if the model were its tangent."""
        return self.problem.cost(moves, self.point + self.slopes @ (moves - self.moves).ravel())

    def price(self, moves: Floats) -> float:
        """What a damping of 1 charges for going to `moves`."""
        step = (moves - self.moves).ravel() / self.scale
        return float(step @ step) * self.problem.cost_scale
