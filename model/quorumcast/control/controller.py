"""`control`: from a history that ends with the newest measurement to the next moves."""

import time
from dataclasses import dataclass, replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.batch import Aligned
from quorumcast.committee.committee import Committee
from quorumcast.committee.gaps import columns_of, fill, observed_span
from quorumcast.committee.history import HistorySpec, Start
from quorumcast.control.mpc.design import Design, design
from quorumcast.control.mpc.prediction import Horizon, Predictor
from quorumcast.control.mpc.problem import Problem
from quorumcast.control.mpc.sqp import Solution, solve
from quorumcast.control.notices import design_notices, plan_notices, sensor_notices
from quorumcast.control.options import ControlOptions, check_names
from quorumcast.control.plant.response import run_batch
from quorumcast.control.plant.simulation import check_unmeasured
from quorumcast.control.plant.state_space import whole
from quorumcast.control.readiness.report import readiness_of
from quorumcast.control.results import Plan
from quorumcast.data.series import tagged
from quorumcast.data.table import Columns, Data, listing
from quorumcast.errors import InvalidData
from quorumcast.forecasting.subjects import Subject
from quorumcast.forecasting.table import bound_columns, by_target, key_columns
from quorumcast.notices import Notice
from quorumcast.records import Record

TIGHTENINGS = 3  # the interval depends on the moves, so limits and moves are settled in turn


@dataclass(frozen=True)
class Prospect:
    """A committee at the end of a history, with every driver ahead settled but the controls."""

    committee: Committee
    start: Start
    steps: int

    def values(self, moves: Floats) -> Floats:
        """The history and the steps ahead. The first move lies in the last row of history."""
        values: Floats = self.start.rows.values[0].copy()
        values[-self.steps - 1 : -1, -moves.shape[-1] :] = moves
        return values

    def free_run(self, moves: Floats) -> Floats:
        """What `simulate` gives."""
        runs = run_batch(self.committee.ensemble, self.values(moves)[None], self.start.rows.end)
        return np.asarray(runs[0, -self.steps :])

    def margins(self, moves: Floats, level: float) -> Floats:
        """From the forecast to the ends of its interval: (2, n_steps, n_targets)."""
        unbounded = np.full_like(self.committee.bounds, [[-np.inf], [np.inf]])
        start = self.start._replace(rows=Aligned.whole(self.values(moves), self.start.rows.end))
        ahead = replace(self.committee, bounds=unbounded).forecast_from(start, self.steps)[0]
        return np.asarray(ahead.quantiles(bound_columns((level,))[1])[0] - ahead.median)


def control(subject: Subject, options: ControlOptions, future: "Data | None" = None) -> Plan:
    """Solve the problem that `options` pose. `future` carries any inputs."""
    committee, notices = subject.fitted.committee, list(subject.notices)
    roles = committee.roles
    controller, problem = design(committee, options, "control")
    check_names("warm_start", options.warm_start, roles.controls, "controls")
    prospect = Prospect(committee, _start(subject, future, problem.steps, notices), problem.steps)
    last = prospect.start.rows.values[0, -1, controller.plant.controls]
    problem = replace(problem, last=last)
    notices += design_notices(
        controller, options, readiness_of(subject.fitted), len(subject.record.y)
    )
    deadline = time.monotonic() + options.time_limit
    if options.offset_window == 0:
        predictor = _uncorrected(controller, prospect, last)
    else:
        values = _history(subject, controller)
        estimate = controller.estimate(values)
        notices += sensor_notices(roles, estimate)
        if (estimate.blind & (problem.weights.weight + problem.limit_penalty > 0)).any():
            problem = replace(problem, max_move=np.zeros(len(last)))
        values = np.vstack([values, prospect.start.rows.values[0, -problem.steps :]])
        taps = controller.horizon.dynamics.read(values, np.arange(len(values))[-problem.steps :])
        predictor = Predictor(controller.horizon, estimate.state, taps, last)

    guesses = controller.guesses(problem, _warm(options, problem, roles.controls))
    solution, margins = _solve_within_limits(
        problem, predictor, prospect, guesses, options.level, deadline
    )
    notices += plan_notices(committee, options, problem, solution, margins)
    return Plan(
        lambda: _table(subject, prospect, solution, margins, options.level),
        tuple(tagged(dict.fromkeys(notices), subject.series.id)),
        moves=dict(zip(roles.controls, solution.moves.T.tolist(), strict=True)),
        cost=solution.cost,
        status=solution.status,
        iterations=solution.iterations,
    )


def _table(
    subject: Subject, prospect: Prospect, solution: Solution, margins: Floats, level: float | None
) -> Columns:
    table = key_columns([subject.series], prospect.committee.roles.targets, prospect.steps)
    offset = solution.point - prospect.free_run(solution.moves)
    table |= {"yhat": by_target(solution.point), "offset": by_target(offset)}
    if level:
        names, _ = bound_columns((level,))
        table.update(zip(names, by_target(solution.point + margins), strict=True))
    return table


def _start(subject: Subject, future: "Data | None", steps: int, notices: list[Notice]) -> Start:
    """The history and the steps ahead, with the last controls held throughout."""
    committee, record = subject.fitted.committee, subject.record
    roles = committee.roles
    missing = np.isnan(record.x[:, len(roles.inputs) : len(roles.known)])
    if not missing[-1].all():
        given = np.array(roles.controls)[~missing[-1]].tolist()
        raise InvalidData(
            f"the last row of `history` must have null for {listing(given)}: it is the newest "
            "measurement, and its controls are the first move"
        )
    check_unmeasured(record)
    if (never := missing.all(axis=0)).any():
        unknown = np.array(roles.controls)[never].tolist()
        raise InvalidData(f"`history` needs an earlier row with the {listing(unknown)} applied")
    ahead = np.tile(columns_of(record, roles)[-1, len(roles.forecast) :], (steps, 1))
    if roles.inputs:
        ahead[:, : len(roles.inputs)] = replace(subject, notices=notices).future(
            future, steps, roles.inputs
        )
    elif future is not None:
        notices.append(Notice("future_ignored", "`future` was ignored: the model has no `inputs`"))
    start = committee.history_spec.start_one(_without_lost(record, committee.history_spec), ahead)
    notices += start.notices[0]
    return start


def _without_lost(record: Record, spec: HistorySpec) -> Record:
    """A forecast needs some recent value of every target, though the observer does not."""
    end = observed_span(record).stop
    lost = np.logical_and.reduce(np.isnan(record.y[max(end - spec.memory, 0) : end]))
    if not end or not lost.any():
        return record
    y = record.y.copy()
    y[end - 1, lost] = fill(y[:end], 1, spec.ranges[0, :, : len(lost)].mean(axis=0))[-1, lost]
    return replace(record, y=y)


def _history(subject: Subject, controller: Design) -> Floats:
    """The newest rows, whose outputs keep their gaps. Too few are extended by their first cycle."""
    spec = subject.fitted.committee.history_spec
    values = columns_of(subject.record, spec.roles)[-controller.sensors.rows :]
    if spec.roles.inputs:
        known = slice(len(spec.roles.forecast), None)
        values[:, known] = fill(values[:, known], 1, spec.ranges[0, :, known].mean(axis=0))
    earlier = np.arange(len(values) - controller.plant.dynamics.depth - 1, 0) % spec.season
    return np.vstack([values[earlier], values])


def _uncorrected(controller: Design, prospect: Prospect, last: Floats) -> Predictor:
    """The committee's own free run."""
    plant, rows, steps = controller.plant, prospect.start.rows, prospect.steps
    dynamics, values = whole(plant.groups), rows.values[0]
    state = np.concatenate([group.states(values, rows.end) for group in plant.groups], axis=None)
    taps = dynamics.read(values, np.arange(rows.end, len(values)))
    if prospect.start.skipped:
        state = dynamics.run(state, taps[:-steps])[-1, : dynamics.states]
    return Predictor(
        Horizon(dynamics, plant.controls, len(plant.noise), steps), state, taps[-steps:], last
    )


def _warm(options: ControlOptions, problem: Problem, controls: tuple[str, ...]) -> Floats:
    """The last call's moves, one step on."""
    shifted = np.arange(1, problem.steps + 1)
    each = zip(controls, problem.last, strict=True)
    return np.array(
        [np.take(options.warm_start.get(name, last), shifted, mode="clip") for name, last in each]
    ).T


def _solve_within_limits(
    problem: Problem,
    predictor: Predictor,
    prospect: Prospect,
    guesses: Floats,
    level: float | None,
    deadline: float,
) -> tuple[Solution, Floats]:
    """The solution and its interval's margins, by which the output limits were tightened."""
    if level is None:
        return solve(problem, predictor, guesses, deadline), np.zeros_like(problem.limits)
    margins, iterations = prospect.margins(guesses[1], level), 0
    for _ in range(TIGHTENINGS):
        solution = solve(_tightened(problem, margins), predictor, guesses, deadline)
        guesses, used, iterations = solution.moves[None], margins, iterations + solution.iterations
        margins = prospect.margins(solution.moves, level)
        if not problem.limit_penalty.any() or np.allclose(margins, used, rtol=0.01, atol=0):
            break
    return solution._replace(iterations=iterations), margins


def _tightened(problem: Problem, margins: Floats) -> Problem:
    """Where the interval is wider than the limits, it is centred between them."""
    limits = problem.limits - margins
    crossed = limits[0] > limits[1]
    limits[:, crossed] = limits[:, crossed].mean(axis=0)
    return replace(problem, limits=limits)
