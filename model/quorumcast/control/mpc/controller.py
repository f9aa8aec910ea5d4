"""`control`: from a history that ends with the newest measurement to the next moves."""

import time
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.batch import Aligned
from quorumcast.committee.committee import Committee
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.history import Start
from quorumcast.committee.members.lags.members import LagMembers
from quorumcast.committee.members.protocol import Cells
from quorumcast.control.mpc.disturbance import with_disturbance
from quorumcast.control.mpc.notices import plan_notices
from quorumcast.control.mpc.problem import Problem, count_steps, pose
from quorumcast.control.mpc.sqp import Predictor, Solution, solve
from quorumcast.control.options import ControlOptions
from quorumcast.control.plant.response import Response, run_batch
from quorumcast.control.plant.simulation import check_unmeasured, hold_controls
from quorumcast.control.plant.state_space import plant_groups
from quorumcast.control.results import Plan
from quorumcast.data.future import Future
from quorumcast.data.series import tagged
from quorumcast.data.table import Data, listing
from quorumcast.errors import InvalidData, Unsupported
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import bound_columns, by_target, key_columns
from quorumcast.notices import Notice

TRIED_LEVELS = 5  # of each control, as starting points
TIGHTENINGS = 3  # the interval depends on the moves, so limits and moves are settled in turn


@dataclass(frozen=True)
class Prospect:
    """A committee at the end of a history, with every driver ahead settled but the controls."""

    committee: Committee
    ensemble: Ensemble
    start: Start
    steps: int

    @property
    def cells(self) -> Cells:
        """Where the moves lie. The first is in the last row of history."""
        width = self.start.rows.values[0].shape[1]
        columns = np.arange(width - len(self.committee.roles.controls), width)
        return Cells(columns, self.start.skipped - 1, self.steps)

    def values(self, moves: Floats) -> Floats:
        """The history and the steps ahead, for moves (…, n_steps, n_controls)."""
        values = np.tile(self.start.rows.values[0], (*moves.shape[:-2], 1, 1))
        values[..., -self.steps - 1 : -1, -moves.shape[-1] :] = moves
        return values

    def run(self, moves: Floats) -> Response:
        return Response(self.ensemble, self.values(moves), self.start.rows.end)

    def margins(self, moves: Floats, level: float) -> Floats:
        """From the forecast to the ends of its interval: (2, n_steps, n_targets)."""
        unbounded = np.full_like(self.committee.bounds, [[-np.inf], [np.inf]])
        committee = replace(self.committee, ensemble=self.ensemble, bounds=unbounded)
        start = self.start._replace(rows=Aligned.whole(self.values(moves), self.start.rows.end))
        ahead = committee.forecast_from(start, self.steps).distribution
        return np.asarray(ahead.quantiles(bound_columns((level,))[1])[0] - ahead.median)


def control(subject: Subject, options: ControlOptions, future: "Data | None" = None) -> Plan:
    """Solve the problem that `options` pose. `future` carries any inputs."""
    deadline = time.monotonic() + options.time_limit
    committee = subject.fitted.committee
    roles = committee.roles
    if not roles.controls:
        raise Unsupported("the model has nothing to move: train it with `controls`")
    groups, steps = plant_groups(committee, "control"), count_steps(options, committee)
    notices = list(subject.notices)
    start = _start(subject, options, future, steps, notices)
    prospect = Prospect(committee, _corrected(committee, groups, start, options), start, steps)
    last = start.rows.values[0][-1, prospect.cells.columns]
    problem = pose(options, committee, steps, last, groups[0].embedding.scale)

    guess = _first_guess(problem, prospect, options)
    solution, margins = _solve_within_limits(problem, prospect, guess, options.level, deadline)

    table = key_columns([subject.series], roles.targets, steps)
    plain = replace(prospect, ensemble=committee.ensemble).run(solution.moves).point[-steps:]
    table |= {"yhat": by_target(solution.point), "offset": by_target(solution.point - plain)}
    if options.level:
        names, _ = bound_columns((options.level,))
        table.update(zip(names, by_target(solution.point + margins), strict=True))
    notices += plan_notices(committee, options, problem, solution, margins)
    return Plan(
        table,
        tuple(tagged(dict.fromkeys(notices), subject.series.id)),
        moves=dict(zip(roles.controls, solution.moves.T.tolist(), strict=True)),
        cost=solution.cost,
        status=solution.status,
        iterations=solution.iterations,
    )


def _start(
    subject: Subject,
    options: ControlOptions,
    future: "Data | None",
    steps: int,
    notices: list[Notice],
) -> Start:
    """The history and the steps ahead, with the last controls held throughout."""
    committee = subject.fitted.committee
    roles, history_spec = committee.roles, committee.history_spec
    places = slice(len(roles.inputs), len(roles.known))
    if given := np.array(roles.controls)[~np.isnan(subject.record.x[-1, places])].tolist():
        raise InvalidData(
            f"the last row of `history` must have null for {listing(given)}: it is the newest "
            "measurement, and its controls are the first move"
        )
    check_unmeasured(subject.record)
    history, held = hold_controls(subject.record, roles)
    if unknown := [name for name in roles.controls if name not in held]:
        raise InvalidData(f"`history` needs an earlier row with the {listing(unknown)} applied")
    inputs = Future(future, subject.layout, subject.options, roles.inputs, notices).after(
        subject.series, steps
    )
    if future is not None and not roles.inputs:
        notices.append(Notice("future_ignored", "`future` was ignored: the model has no `inputs`"))
    ahead = np.hstack([inputs, np.tile(history.x[-1, places], (steps, 1))])
    memory = max(history_spec.memory, history_spec.depth + options.offset_window)
    start = replace(history_spec, memory=memory).start_one(history, ahead)
    notices += start.notices[0]
    if options.offset_window and start.rows.end <= history_spec.depth:
        message = (
            f"no disturbance was estimated: that takes {history_spec.depth + 1} rows of history, "
            f"and best {history_spec.depth + options.offset_window}"
        )
        notices.append(Notice("offset_not_estimated", message))
    return start


def _corrected(
    committee: Committee, groups: list[LagMembers], start: Start, options: ControlOptions
) -> Ensemble:
    past = start.rows.values[0][: start.rows.end]
    corrected = tuple(with_disturbance(group, past, options.offset_window) for group in groups)
    return replace(committee.ensemble, groups=corrected)


def _first_guess(problem: Problem, prospect: Prospect, options: ControlOptions) -> Floats:
    """The best of the warm start, holding still, and stepping one control to another level.

    The steps get the solver off a flat stretch, such as a saturated valve or the top of a yield.
    """
    committee, columns = prospect.committee, prospect.cells.columns
    hold = np.tile(problem.last, (problem.steps, 1))
    guesses = np.tile(hold, (2 + TRIED_LEVELS * len(columns), 1, 1))
    trained = np.clip(committee.history_spec.ranges[0][:, columns], *problem.bounds)
    for index, name in enumerate(committee.roles.controls):
        if name in options.warm_start:
            shifted = np.arange(1, problem.steps + 1)
            guesses[1, :, index] = np.take(options.warm_start[name], shifted, mode="clip")
        levels = np.linspace(trained[0, index], trained[1, index], TRIED_LEVELS)
        guesses[2 + index :: len(columns), :, index] = levels[:, None]
    guesses = problem.feasible(guesses)
    points = run_batch(prospect.ensemble, prospect.values(guesses), prospect.start.rows.end)
    costs = list(map(problem.cost, guesses, points[:, -problem.steps :]))
    best: Floats = guesses[np.argmin(costs)]
    return best


def _solve_within_limits(
    problem: Problem, prospect: Prospect, moves: Floats, level: float | None, deadline: float
) -> tuple[Solution, Floats]:
    """The solution and its interval's margins, by which the output limits were tightened."""
    predictor = Predictor(prospect.run, prospect.cells)
    if level is None:
        return solve(problem, predictor, moves, deadline), np.zeros_like(problem.limits)
    margins, iterations = prospect.margins(moves, level), 0
    for _ in range(TIGHTENINGS):
        solution = solve(_tightened(problem, margins), predictor, moves, deadline)
        moves, used, iterations = solution.moves, margins, iterations + solution.iterations
        margins = prospect.margins(moves, level)
        if not problem.limit_penalty.any() or np.allclose(margins, used, rtol=0.01, atol=0):
            break
    return solution._replace(iterations=iterations), margins


def _tightened(problem: Problem, margins: Floats) -> Problem:
    """Where the interval is wider than the limits, it is centred between them."""
    limits = problem.limits - margins
    crossed = limits[0] > limits[1]
    limits[:, crossed] = limits[:, crossed].mean(axis=0)
    return replace(problem, limits=limits)
