"""Controls that take only a few levels, such as a burner that is off or on.

The problem is first solved as if they were continuous. That plan is rounded so that its running
sum is kept, which turns a steady 30% into being on for three steps in ten. A local search then
changes one stretch of steps at a time, while that lowers the cost along the model's tangent. It
sets the stretch to one level, or rotates it by a step, which shifts its switches and keeps its sum.
The result is good, but not proved to be the best.

export/c/levels.c does the same.
"""

import time
from dataclasses import replace
from functools import lru_cache

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.control.mpc.prediction import Predictor
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.mpc.sqp import Budget, Solution, solve

MAX_CHANGES = 60  # The most stretches that one search changes.
MIN_GAIN = 1e-7  # A change must gain this share of the problem's `cost_scale`.


def solve_on_levels(
    problem: ControlProblem, predictor: Predictor, guesses: Floats, budget: Budget
) -> Solution:
    """Solve the problem with each switched control on its levels.

    `guesses[0]` must be the last plan, whose switching is tried again.
    """
    relaxed = solve(problem, predictor, guesses, budget)
    if not problem.levels:
        return relaxed
    switched = list(problem.levels)
    slopes = predictor.slopes(relaxed.moves, predictor.run(relaxed.moves)[1])
    starts = np.array([relaxed.moves, relaxed.moves])
    starts[1][:, switched] = guesses[0][:, switched]
    starts = np.array([rounded(problem, own) for own in starts])
    points = relaxed.point + np.matvec(slopes, (starts - relaxed.moves).reshape(2, 1, -1))
    best = int(problem.cost(starts, points).argmin())
    moves = _improved(problem, starts[best], points[best], slopes, budget.deadline)
    if len(switched) == moves.shape[1]:
        point = predictor.run(moves)[0]
        return relaxed._replace(moves=moves, point=point, cost=float(problem.cost(moves, point)))
    bounds = problem.bounds.copy()
    bounds[:, :, switched] = moves[:, switched]
    return solve(replace(problem, bounds=bounds), predictor, moves[None], budget)


def rounded(problem: ControlProblem, moves: Floats) -> Floats:
    """Round the moves to their levels, and carry each rounding error over to the next move."""
    moves, free = moves.copy(), len(problem.weights.knots)
    for index, levels in problem.levels.items():
        before, owed, rate = float(problem.last[index]), 0.0, float(problem.max_move[index])
        for step, (low, high) in enumerate(problem.bounds[:, :, index].T.tolist()):
            wanted = float(moves[step, index]) + owed if step < free else before
            # The bounds come first, then the rate limit, and then the nearness.
            before = min(
                (max(low - own, own - high, 0), abs(own - before) > rate, abs(own - wanted), own)
                for own in levels.tolist()
            )[-1]
            moves[step, index], owed = before, wanted - before
    return moves


def _improved(
    problem: ControlProblem, moves: Floats, point: Floats, slopes: Floats, deadline: float
) -> Floats:
    """Make the best change of one stretch, until none gains."""
    cost, by_moves = problem.cost(moves, point), slopes.reshape(*point.shape, *moves.shape)
    for _ in range(MAX_CHANGES):
        tried = [
            _neighbours(problem, moves, point, by_moves[..., index], index)
            for index in problem.levels
        ]
        plans, points = (np.concatenate(own) for own in zip(*tried, strict=True))
        costs = problem.cost(plans, points)
        gains = len(costs) and costs.min() < cost - MIN_GAIN * problem.cost_scale
        if not gains or time.monotonic() > deadline:
            break
        best = costs.argmin()
        moves, point, cost = plans[best], points[best], costs[best]
    return moves


@lru_cache(maxsize=8)
def _stretches(steps: int, free: int) -> tuple[Bools, Ints]:
    """List the stretches of 1, 2, 4, … steps that start at each of the `free` moves.

    Returns the steps in each, (n_stretches, n_steps); and for each rotation of a stretch, the step
    that every step takes its move from, (n_rotations, n_steps). The last free move is held.
    """
    held = np.minimum(np.arange(steps), free - 1)
    inside, rotations = [], []
    for first in range(free):
        for length in (2**power for power in range((free - first - 1).bit_length() + 1)):
            end = min(first + length, free)
            inside.append((held >= first) & (held < end))
            rotations.append([(held - first + by) % (end - first) + first for by in (1, -1)])
    sources = np.where(np.array(inside)[:, None], rotations, held)
    return np.array(inside), sources.swapaxes(0, 1).reshape(-1, steps)


def _neighbours(
    problem: ControlProblem, moves: Floats, point: Floats, slopes: Floats, index: int
) -> tuple[Floats, Floats]:
    """Return the allowed plans that change one stretch of one control, and their forecasts.

    slopes: (n_steps, n_targets, n_steps), the forecast's derivatives by that control's moves
    """
    own, (low, high) = moves[:, index], problem.bounds[:, :, index]
    stretches, rotations = _stretches(problem.steps, len(problem.weights.knots))
    first_moves = own[stretches.argmax(axis=1)]
    levelled = [
        np.where(stretches[first_moves != level], level, own) for level in problem.levels[index]
    ]
    tried = np.concatenate([*levelled, own[rotations]])
    changed, outside = tried != own, (tried < low) | (tried > high)
    tried = tried[changed.any(axis=1) & ~(changed & outside).any(axis=1)]
    plans = np.repeat(moves[None], len(tried), axis=0)
    plans[..., index] = tried
    if problem.is_rated:
        allowed = np.maximum(np.abs(problem.changes(moves)), problem.max_move)
        plans = plans[(np.abs(problem.changes(plans)) <= allowed).all(axis=(1, 2))]
    effects = (plans[..., index] - own) @ slopes.reshape(-1, len(own)).T
    return plans, point + effects.reshape(-1, *point.shape)
