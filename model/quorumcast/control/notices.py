"""What a caller should know about a plan before acting on it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.control.mpc.design import Design, Estimate
from quorumcast.control.mpc.problem import Problem
from quorumcast.control.mpc.sqp import MAX_ITERATIONS, Solution
from quorumcast.control.options import ControlOptions
from quorumcast.control.plant.simulation import forecast_out_of_range
from quorumcast.notices import Notice
from quorumcast.records import Roles

SLIGHT = 0.002  # of a target's trained range: a soft limit that holds still gives about this much
SLIM = (0.6, 1.7)  # gain margins within these earn a notice
MOST_CAUSES = 3

_CAUSES = {
    "time_limit": "the time limit was reached",
    "iteration_limit": f"it took {MAX_ITERATIONS} iterations",
    "stalled": "it found no step that it could trust",
}


def design_notices(
    controller: Design, options: ControlOptions, readiness: dict[str, Any] | None, rows: int
) -> Iterator[Notice]:
    """`rows` is the length of the history."""
    if readiness and not readiness["ready"]:
        causes = "; ".join(warning["message"] for warning in readiness["warnings"][:MOST_CAUSES])
        yield Notice("model_not_ready", f"the model is not ready for control: {causes}")
    if options.offset_window == 0:
        return
    low, high = controller.tuning.margins.gain
    if low == high:
        message = (
            "with this horizon and these penalties the loop is not stable, even on the model: "
            "lengthen the horizon, or leave `move_penalty` and `offset_window` to their defaults"
        )
        yield Notice("small_margin", message)
    elif low > SLIM[0] or high < SLIM[1]:
        message = f"this tuning is stable only from {low:.2g} to {high:.2g} times the model's gain"
        yield Notice("small_margin", message)
    if rows < controller.plant.dynamics.depth + controller.tuning.window:
        message = (
            f"the history has {rows} rows, so the observer is hastier than it was tuned to be: "
            f"send {controller.rows}"
        )
        yield Notice("short_history", message)


def sensor_notices(roles: Roles, estimate: Estimate) -> Iterator[Notice]:
    for name, frozen, spike, blind in zip(roles.targets, *estimate[1:], strict=True):
        if frozen:
            outcome = "the controls are held" if blind else "the model runs on without it"
            message = f"{name!r} repeats one value although the controls have moved: {outcome}"
            yield Notice("sensor_frozen", message)
        elif blind:
            yield Notice("sensor_lost", f"{name!r} has no recent value: the controls are held")
        elif spike:
            message = (
                f"the newest {name!r} is far from its forecast, and is ignored unless it lasts"
            )
            yield Notice("sensor_spike", message)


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
