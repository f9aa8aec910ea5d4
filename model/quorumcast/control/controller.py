"""`control`: from a history that ends with the newest measurement to the next moves."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.control import notices as told
from quorumcast.control.free_run import interval_margins
from quorumcast.control.history import catch_up
from quorumcast.control.memory import Memory
from quorumcast.control.monitor.monitor import FaultPolicy
from quorumcast.control.mpc.design import design
from quorumcast.control.mpc.levels import solve_on_levels
from quorumcast.control.mpc.prediction import Predictor
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.mpc.sqp import Budget, Solution
from quorumcast.control.options import ControlOptions, check_names
from quorumcast.control.readiness.report import readiness_of
from quorumcast.control.results import Plan
from quorumcast.data.future import Future
from quorumcast.data.series import tagged
from quorumcast.data.table import Data
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import bound_columns, by_target, key_columns

# An interval depends on the moves, so limits and moves are settled in at most this many turns.
TIGHTENINGS = 3
INTERVAL_TOLERANCE = 0.01  # They are settled once the interval changes by less than this share.


def control(subject: Subject, options: ControlOptions, future: "Data | None" = None) -> Plan:
    """Plan the next moves for the problem that `options` pose. `future` carries any inputs."""
    committee, notices = subject.fitted.committee, list(subject.notices)
    roles, readiness = committee.roles, readiness_of(subject.fitted)
    controller, posed, policy = design(committee, options, "control")
    check_names("warm_start", options.warm_start, roles.controls, "controls")
    memory, history = catch_up(subject, controller, policy, options.state)
    monitor, steps = memory.monitor, posed.steps
    budget = Budget(deadline=time.monotonic() + options.time_limit)
    inputs = _inputs_ahead(subject, future, memory, policy, notices)
    values = np.vstack([history, np.repeat(history[-1:], steps, axis=0)])
    values[-steps:, len(roles.forecast) : len(monitor.sensors)] = inputs

    problem, fails_safe = controller.guarded(posed, monitor, policy, inputs)
    predictor = free_run = memory.free_run.predictor(values, steps)
    drift = np.zeros(problem.limits.shape)
    if options.offset_window != 0:
        predictor = controller.predictor(monitor, inputs)
        drift = monitor.limit_margins() if options.output_limits else drift
    guesses = controller.guesses(problem, _warm_start(options, memory, roles.controls))
    interval = np.zeros(drift.shape)
    if options.output_limits:
        problem = problem.tightened(drift)
    if options.level is None:
        solution = solve_on_levels(problem, predictor, guesses, budget)
    else:
        margins = partial(interval_margins, committee, values, level=options.level)
        solution, interval = _solve_with_interval(problem, predictor, guesses, margins, budget)

    notices += told.about_design(controller, options, readiness, len(subject.record.y))
    notices += told.about_faults(monitor, policy, fails_safe)
    notices += told.about_limits(monitor, options, posed, solution.point + drift + interval)
    notices += told.about_plan(committee, options, posed, solution, monitor, readiness)
    table = key_columns([subject.series], roles.targets, steps)
    table["yhat"] = by_target(solution.point)
    table["offset"] = by_target(solution.point - free_run.run_once(solution.moves))
    if options.level:
        names = bound_columns((options.level,))[0]
        table.update(zip(names, by_target(solution.point + interval), strict=True))
    memory.moves = solution.moves
    return Plan(
        table,
        tuple(tagged(dict.fromkeys(notices), subject.series.id)),
        moves=dict(zip(roles.controls, solution.moves.T.tolist(), strict=True)),
        cost=solution.cost,
        status=solution.status,
        iterations=solution.iterations,
        state=memory.to_text(),
    )


def _inputs_ahead(
    subject: Subject,
    future: "Data | None",
    memory: Memory,
    policy: FaultPolicy,
    notices: list[Notice],
) -> Floats:
    """Return the inputs (n_steps, n_inputs). A missing or invalid one takes the value before."""
    roles, monitor = subject.layout.roles, memory.monitor
    steps, columns = monitor.thresholds.steps, slice(len(roles.forecast), len(monitor.sensors))
    if not roles.inputs:
        if future is not None:
            message = "`future` was ignored: the model has no `inputs`"
            notices.append(Notice("future_ignored", message))
        return np.empty((steps, 0))
    table = Future(future, subject.layout, subject.options, roles.inputs, notices, allow_gaps=True)
    given = table.after(subject.series, steps)
    valid = (given >= policy.low[columns]) & (given <= policy.high[columns])
    for name, count in zip(roles.inputs, (~valid).sum(axis=0).tolist(), strict=True):
        if count:
            message = (
                f"`future` has no valid {name!r} in {count} of {steps} steps: the value before "
                "each was held"
            )
            notices.append(Notice("future_filled", message))
    latest = np.maximum.accumulate(valid * np.arange(1, steps + 1)[:, None])
    return np.take_along_axis(np.vstack([monitor.recent[-1, columns], given]), latest, axis=0)


def _warm_start(options: ControlOptions, memory: Memory, controls: tuple[str, ...]) -> Floats:
    """The last call's moves from this step on: those that are given, or else the state's."""
    steps = np.arange(memory.monitor.thresholds.steps)
    carried = memory.moves if options.state else memory.monitor.controls[None]
    warm = carried.take(steps, axis=0, mode="clip")
    for name, moves in options.warm_start.items():
        warm[:, controls.index(name)] = np.take(moves, steps + 1, mode="clip")
    return warm


def _solve_with_interval(
    problem: ControlProblem,
    predictor: Predictor,
    guesses: Floats,
    margins_under: Callable[[Floats], Floats],
    budget: Budget,
) -> tuple[Solution, Floats]:
    """The solution and its interval's margins, by which the output limits were tightened."""
    margins, iterations = margins_under(guesses[0]), 0
    for _ in range(TIGHTENINGS):
        solution = solve_on_levels(problem.tightened(margins), predictor, guesses, budget)
        guesses, used, iterations = solution.moves[None], margins, iterations + solution.iterations
        margins = margins_under(solution.moves)
        if not problem.limit_penalty.any() or np.allclose(
            margins, used, rtol=INTERVAL_TOLERANCE, atol=0
        ):
            break
    return solution._replace(iterations=iterations), margins
