"""The cases of a trial in which nothing fails, all at once.

With working sensors and valves the monitor is just its Kalman filter, and while no constraint is
reached a plan is one Gauss–Newton step from the last. Both are done here for every case together,
which takes little longer than for one. A case that reaches a bound is handed to the solver.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.control.mpc.closed_loop import BUDGET, Case, CaseRun, ClosedLoop
from quorumcast.control.mpc.prediction import HorizonMap, Predictor
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.mpc.sqp import LEAST_DAMPING, solve

TANGENT_PLANS = 4  # The tangent of a nonlinear model serves for this many plans.
# A step of more standard deviations than this may outrun that tangent, and goes to the solver.
MAX_STEP = 0.25


def run_fault_free(loop: ClosedLoop, cases: Sequence[Case]) -> list[CaseRun]:
    """Run all cases together. The results are those of `loop.run`, within its tolerance."""
    problem, controller = loop.problem, loop.controller
    if problem.limit_penalty.any() or problem.levels or problem.is_rated or loop.is_scheduled:
        return list(map(loop.run, cases))
    observer, horizon, lead = controller.observer.filter, controller.horizon, controller.rows
    dynamics, outputs, first = horizon.dynamics, horizon.dynamics.outputs, horizon.controls[0]
    levels, advance = np.array([case.rest.levels for case in cases]), loop.simulator(cases)
    # Row 0 of the values is the past.
    values = np.repeat(levels[:, None], 2 + loop.steps + horizon.steps, axis=1)
    resting = np.broadcast_to(dynamics.steady(levels), (lead, len(cases), len(dynamics.taps)))
    belief = observer.begin(resting[0], levels[:, :outputs])
    measured = levels[:, :outputs] + loop.reading_errors[:lead, None]
    belief = observer.follow(belief, resting, measured)[0]
    planner, ahead = _Planner(horizon, problem), np.arange(1, horizon.steps + 1)
    moves = values[:, : horizon.steps, first:].copy()
    for row in range(1, loop.steps + 1, loop.stride):
        warm = problem.feasible(moves.take(ahead + loop.stride - 1, axis=1, mode="clip"))
        values[:, row : row + horizon.steps, first:] = warm
        taps = dynamics.read(values, row + ahead).swapaxes(0, 1)
        moves = planner.plan(belief.state, taps, values[:, row - 1, first:], warm)
        rows = row + ahead[: min(loop.stride, loop.steps + 1 - row)]
        for own, applied in zip(rows.tolist(), moves.swapaxes(0, 1), strict=False):
            values[:, own - 1, first:], values[:, own, :outputs] = (
                applied,
                advance(own - 2, applied),
            )
        measured = (
            values[:, rows, :outputs].swapaxes(0, 1) + loop.reading_errors[lead + rows - 2, None]
        )
        belief = observer.follow(belief, dynamics.read(values, rows).swapaxes(0, 1), measured)[0]
    values[:, 1:, first:] = values[:, :-1, first:]
    return [CaseRun(own) for own in values[:, 2 : loop.steps + 2]]


class _Planner:
    """A planner for several cases at once, which keeps the model's tangent for a few plans."""

    def __init__(self, horizon: HorizonMap, problem: ControlProblem) -> None:
        self.horizon, self.problem, self.plans = horizon, problem, 0
        self.scale = np.tile(problem.move_scale, len(problem.weights.knots))
        self.slopes = self.inverse = np.empty(0)

    def plan(self, states: Floats, taps: Floats, last: Floats, warm: Floats) -> Floats:
        """Return the moves (n_cases, n_steps, n_controls). `taps` are those of the `warm` start."""
        horizon, problem = self.horizon, replace(self.problem, last=last)
        dynamics, weights = horizon.dynamics, problem.weights
        trail = dynamics.run(states, taps)
        if not self.plans or (dynamics.layers and self.plans % TANGENT_PLANS == 0):
            self._linearise(states, taps, trail)
        self.plans += 1
        point = trail[..., dynamics.states :][..., : horizon.targets].swapaxes(0, 1)
        step = np.matvec(self.inverse, problem.gradient(warm, point, self.slopes))
        free = warm[:, weights.free] - step.reshape(len(warm), -1, warm.shape[2])
        low, high = self.problem.free_bounds
        is_inside = ((free >= low) & (free <= high)).all(axis=(1, 2))
        if dynamics.layers:
            is_inside &= (np.abs(step) <= MAX_STEP * self.scale).all(axis=1)
        moves = weights.interpolation @ free
        for case in np.flatnonzero(~is_inside).tolist():
            moved = horizon.wiring[0]
            held = np.where(moved, last[case][horizon.wiring[1] % last.shape[1]], taps[:, case])
            predictor = Predictor(horizon, states[case], held, last[case])
            own = replace(self.problem, last=last[case])
            moves[case] = solve(own, predictor, warm[case, None], BUDGET).moves
        return np.asarray(moves)

    def _linearise(self, states: Floats, taps: Floats, trail: Floats) -> None:
        horizon, problem = self.horizon, self.problem
        if horizon.dynamics.layers:
            along = horizon.dynamics.slopes_along(states, taps, trail)
            self.slopes = np.nan_to_num(horizon.by_moves(along).swapaxes(0, 1))
        else:
            self.slopes = horizon.linear[3]
        units = self.scale * self.scale[:, None] / problem.cost_scale
        hessian = problem.weights.hessian(problem.weights.by_free_moves(self.slopes)) * units
        # The damping grows with the curvature, so that rounding cannot make the matrix singular.
        size = 1 + np.abs(hessian).max(axis=(-2, -1), keepdims=True)
        self.inverse = np.linalg.inv(hessian + LEAST_DAMPING * size * np.eye(len(units))) * units
