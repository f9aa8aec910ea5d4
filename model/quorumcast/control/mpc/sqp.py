"""Sequential quadratic programming with the Gauss–Newton Hessian.

Each iteration replaces the forecast by its tangent y + J·d, and lets DAQP solve

    minimise    ‖y + J·d − setpoint‖²_weight + ‖Δ(u + d)‖²_penalty + ‖s‖²_limit + price · d
                + damping · ‖d‖²
    subject to  the bounds and rate limits on u + d,  and  low ≤ y + J·d − s ≤ high.

The hard constraints are linear in u, so every iterate satisfies them, and the search may stop at
any time. The damping is Levenberg and Marquardt's: it grows when the tangent promised more than
the step gave, which makes up for the curvature that Gauss–Newton leaves out. Moves are measured
in their standard deviations, and the cost in `ControlProblem.cost_scale`.

Near the optimum, each undamped step gains about the same share of the one before. So two steps
foretell the third, which is not worked out if it would be negligible. Nor is a second step, if the
tangent foretold the first one's outcome all but exactly, as it mostly does from a warm start.
"""

import math
import time
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.control.mpc.prediction import Predictor
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.results import Status

MAX_ITERATIONS = 100
# Converged: the tangent promises less than this share of the cost, or of one step's `cost_scale`.
RELATIVE_GAIN, ABSOLUTE_GAIN = 1e-7, 1e-12
# Converged too: the tangent's error over a step costs less than this share of `cost_scale`. That is
# an error of 0.03% of a standard deviation in one step, which no sensor would show.
EXACT_TANGENT = 1e-7
LEAST_DAMPING, MOST_DAMPING = 1e-9, 1e12
# A programme that cannot be solved raises the damping by this factor, and to at least this.
FAILED_RAISING, FAILED_DAMPING = 100, 1e-6
# A step that keeps more than the first share of its promise eases the damping by the factor, and
# one that keeps less than the second raises it, by at most so many times its own curvature.
WELL_KEPT, BADLY_KEPT, EASING, MOST_MISSED = 0.75, 0.3, 5, 4
TOLERANCE = 1e-9  # A step may break a constraint by this much.
MIN_SECONDS = 1e-6  # DAQP takes a time limit of zero for none.
_OPEN = 1e30  # DAQP's infinity


class Solution(NamedTuple):
    """A plan that the solver has found.

    moves: (n_steps, n_controls)
    point: (n_steps, n_targets), the forecast under them
    """

    moves: Floats
    point: Floats
    cost: float
    status: Status
    iterations: int


class Budget(NamedTuple):
    """The limits on the solver's work: a time on the monotonic clock, and its iterations."""

    deadline: float = np.inf
    iterations: int = MAX_ITERATIONS


def solve(
    problem: ControlProblem, predictor: Predictor, guesses: Floats, budget: Budget
) -> Solution:
    """Improve the best of the `guesses` until it converges or the `budget` is spent."""
    (deadline, iterations), guesses = budget, problem.feasible(guesses)
    points, trails = predictor.run(guesses)
    costs = problem.cost(guesses, points.swapaxes(0, 1))
    best = int(np.where(np.isnan(costs), np.inf, costs).argmin())
    moves, point, trail, cost = guesses[best], points[:, best], trails[:, best], float(costs[best])
    damping, programme, gained_before = LEAST_DAMPING, None, 0.0

    def stop(status: Status, iterations: int) -> Solution:
        return Solution(moves, point, cost, status, iterations)

    if (problem.bounds[0] == problem.bounds[1]).all():
        return stop("converged", 0)
    for iteration in range(iterations):
        if time.monotonic() > deadline:
            return stop("time_limit", iteration)
        if damping > MOST_DAMPING:
            return stop("stalled", iteration)
        programme = programme or _programme(problem, predictor, moves, trail)
        trial = programme.minimise(problem, moves, point, damping, deadline)
        if trial is None:
            damping = max(FAILED_RAISING * damping, FAILED_DAMPING)
            continue
        expected = point + programme.slopes @ (trial - moves).ravel()
        promised = cost - float(problem.cost(trial, expected))
        if predictor.is_linear and damping == LEAST_DAMPING and promised > 0:
            return Solution(trial, expected, cost - promised, "converged", iteration + 1)
        negligible = RELATIVE_GAIN * abs(cost) + ABSOLUTE_GAIN * problem.cost_scale
        if promised <= negligible:
            return stop("converged", iteration + 1)
        reached, followed = predictor.run(trial)
        gained = cost - float(problem.cost(trial, reached))
        step = ((trial - moves) / problem.move_scale)[problem.weights.free].ravel()
        was_undamped = damping == LEAST_DAMPING
        damping = _next_damping(
            damping, gained / promised, promised / (step @ step * problem.cost_scale)
        )
        if gained > 0:
            moves, point, trail, cost, programme = trial, reached, followed, cost - gained, None
            missed = (promised - gained) ** 2 / promised + problem.distance(reached, expected)
            exact = missed <= EXACT_TANGENT * problem.cost_scale
            foretold = promised * promised <= negligible * gained_before
            if was_undamped and damping == LEAST_DAMPING and (exact or foretold):
                return stop("converged", iteration + 1)
            gained_before = gained
    return stop("iteration_limit", iterations)


def _next_damping(damping: float, kept: float, curvature: float) -> float:
    """Adapt the damping to a step.

    kept: the share of the promised gain that came true
    curvature: the promised gain over ‖d‖²
    """
    if kept > WELL_KEPT:
        return max(damping / EASING, LEAST_DAMPING)
    if kept > BADLY_KEPT:
        return damping
    # About the curvature that the tangent missed along this step.
    return damping + min(1 - kept, MOST_MISSED) * curvature


def _programme(
    problem: ControlProblem, predictor: Predictor, moves: Floats, trail: Floats
) -> "_QuadraticProgramme":
    """Build the quadratic programme. A linear map's is the same at all moves, and is cached."""
    if not predictor.is_linear:
        return _QuadraticProgramme(problem, predictor.slopes(moves, trail), lasting=False)
    rated = np.isfinite(problem.max_move).tobytes()
    key = problem.weights.key, problem.limit_penalty.tobytes(), problem.cost_scale, rated
    known, programme = predictor.horizon.memory.get("programme", (None, None))
    if known != key:
        programme = _QuadraticProgramme(problem, predictor.slopes(moves, trail), lasting=True)
        predictor.horizon.memory["programme"] = key, programme
    return cast(_QuadraticProgramme, programme)


class _QuadraticProgramme:
    """The quadratic programme for some slopes. Its unknowns are the free d, then the slacks s."""

    def __init__(self, problem: ControlProblem, slopes: Floats, lasting: bool) -> None:
        weights, limited = problem.weights, problem.limit_penalty > 0
        self.slopes, self.lasting, self.limited = slopes, lasting, limited
        self.scale = np.concatenate([problem.move_scale] * len(weights.knots))
        self.rows = np.empty((0, len(self.scale)))
        with np.errstate(over="ignore", invalid="ignore"):  # `minimise` refuses what overflowed
            by_free = weights.by_free_moves(slopes)
            scaled = self.scale * (self.scale[:, None] / problem.cost_scale)
            self.hessian = weights.hessian(by_free) * scaled
            if problem.is_rated or np.count_nonzero(limited):
                self._add_rows(problem, by_free)
            self.finite = math.isfinite(
                np.add.reduce(self.hessian, None) + np.add.reduce(self.rows, None)
            )

    def _add_rows(self, problem: ControlProblem, by_free: Floats) -> None:
        """The rate limits, and the soft limits with their slacks."""
        weights, size = problem.weights, len(self.scale)
        self.rated = np.repeat(np.isfinite(problem.max_move)[None], len(weights.knots), axis=0)
        self.rated[0] = False  # The first move's rate is among its bounds.
        self.stiffness = np.sqrt(problem.limit_penalty[self.limited] / problem.cost_scale)
        slacks = problem.steps * len(self.stiffness)
        on_moves, self.hessian = self.hessian, np.eye(size + slacks)
        self.hessian[:size, :size] = on_moves
        outputs = by_free[:, self.limited] * self.stiffness[:, None] * self.scale
        rates = weights.differences[self.rated.ravel()]
        self.rows = np.block(
            [[rates, np.zeros((len(rates), slacks))], [outputs.reshape(-1, size), -np.eye(slacks)]]
        )

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.pinv(self._damped(LEAST_DAMPING), hermitian=True))

    def _damped(self, damping: float) -> Floats:
        hessian: Floats = self.hessian.copy()
        hessian.ravel()[:: len(hessian) + 1][: len(self.scale)] += damping
        return hessian

    def _gradient(self, problem: ControlProblem, moves: Floats, point: Floats) -> Floats:
        gradient, scale = np.zeros(len(self.hessian)), self.scale / problem.cost_scale
        gradient[: len(scale)] = problem.gradient(moves, point, self.slopes) * scale
        return np.asarray(gradient)

    def _ends(self, problem: ControlProblem, moves: Floats, point: Floats) -> Floats:
        """The (low, high) of each unknown, and then of each row."""
        free = moves[problem.weights.free]
        ends = [((problem.free_bounds - free) / problem.move_scale).reshape(2, -1)]
        if len(self.rows):
            # A change that the bounds have forced beyond its rate limit may stay.
            changes = problem.changes(free)
            reach = np.maximum(problem.max_move * problem.weights.intervals, np.abs(changes))
            rates = np.array([-reach, reach]) - changes
            limits = ((problem.limits - point)[:, :, self.limited] * self.stiffness).reshape(2, -1)
            slacks = np.full(limits.shape, [[-_OPEN], [_OPEN]])
            ends += [slacks, (rates / problem.move_scale)[:, self.rated], limits]
        # DAQP reads each row as if it lay in one piece.
        return np.minimum(np.maximum(np.concatenate(ends, axis=1), -_OPEN), _OPEN, order="C")

    def minimise(
        self, problem: ControlProblem, moves: Floats, point: Floats, damping: float, deadline: float
    ) -> Floats | None:
        """Return the best moves along the tangent, or None if DAQP does not find them."""
        import daqp

        if not self.finite:
            return None
        gradient, (low, high) = (
            self._gradient(problem, moves, point),
            self._ends(problem, moves, point),
        )
        step = None
        if self.lasting and damping == LEAST_DAMPING:  # mostly, no limit is reached
            step = -self._inverse @ gradient
            reached = np.concatenate([step, self.rows @ step])
            step = step if ((reached >= low) & (reached <= high)).all() else None
        if step is None:
            seconds = min(max(deadline - time.monotonic(), MIN_SECONDS), _OPEN)
            step, _, flag, _ = daqp.solve(
                self._damped(damping),
                gradient,
                self.rows,
                high,
                low,
                primal_tol=TOLERANCE,
                time_limit=seconds,
            )
            if flag < 1 or not np.isfinite(step).all():
                return None
        trial = moves.copy()
        change = step[: len(self.scale)] * self.scale
        trial[problem.weights.free] += change.reshape(-1, moves.shape[1])
        return problem.feasible(trial)
