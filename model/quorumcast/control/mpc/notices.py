"""What a caller should know about a plan before acting on it."""

from collections.abc import Iterator

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.control.mpc.problem import Problem
from quorumcast.control.mpc.sqp import MAX_ITERATIONS, Solution
from quorumcast.control.options import ControlOptions
from quorumcast.control.plant.simulation import forecast_out_of_range
from quorumcast.notices import Notice

SLIGHT = 0.002  # of a target's trained range: a soft limit that holds still gives about this much

_CAUSES = {
    "time_limit": "the time limit was reached",
    "iteration_limit": f"it took {MAX_ITERATIONS} iterations",
    "stalled": "it found no step that it could trust",
}


def plan_notices(
    committee: Committee,
    options: ControlOptions,
    problem: Problem,
    solution: Solution,
    margins: Floats,
) -> Iterator[Notice]:
    """margins: (2, n_steps, n_targets), from the forecast to what must stay within the limits."""
    if solution.status != "converged":
        message = f"the solver stopped as {_CAUSES[solution.status]}: these are its best moves"
        yield Notice("not_converged", message)
    yield from _about_moves(committee, options, problem, solution.moves)
    yield from forecast_out_of_range(committee, solution.point)
    excess = np.abs(problem.excess(solution.point + margins)).max(axis=0)
    spans = np.ptp(committee.history_spec.ranges[0], axis=0)
    for name, own, span in zip(committee.roles.targets, excess.T, spans, strict=False):
        if own.max() > SLIGHT * span:
            what = f"the {options.level:g}% interval" if options.level else "the forecast"
            message = (
                f"{what} of {name!r} passes its limits by {own.max():.3g} at step "
                f"{own.argmax() + 1}"
            )
            yield Notice("output_limit_exceeded", message)


def _about_moves(
    committee: Committee, options: ControlOptions, problem: Problem, moves: Floats
) -> Iterator[Notice]:
    extremes = committee.history_spec.ranges[0].copy()
    extremes[:, -moves.shape[1] :] = moves.min(axis=0), moves.max(axis=0)
    yield from committee.history_spec.out_of_range(extremes[None])[0]
    for index, name in enumerate(committee.roles.controls):
        (low, high), last = problem.bounds[:, index], problem.last[index]
        if max(low - last, last - high) > problem.max_move[index]:
            message = (
                f"{name!r} was {last:g}, and moves by more than `max_move` to reach its bounds"
            )
            yield Notice("max_move_exceeded", message)
        for given, end in zip(options.bounds.get(name, (None, None)), (low, high), strict=True):
            if given is None and np.abs(moves[:, index] - end).min() <= 1e-9 * (high - low):
                message = f"{name!r} has no `bounds` there, and stops at its trained {end:g}"
                yield Notice("bounds_assumed", message)
