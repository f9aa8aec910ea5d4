"""`trial`: the controller in closed loop on the committee's members, and on wrong versions of them.

Every case starts at rest at the middle operating point. The setpoints step in its first row, and
an unmeasured load is added to the controls halfway.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.committee.figures import LEVEL_DIGITS, plain
from quorumcast.committee.members.state_space.dynamics import Dynamics
from quorumcast.control.mpc.design import Design, design
from quorumcast.control.mpc.prediction import Predictor, dead_time, step_responses
from quorumcast.control.mpc.problem import Problem
from quorumcast.control.mpc.sqp import solve
from quorumcast.control.options import MAX_TRIAL_STEPS, TrialOptions, check_names
from quorumcast.control.plant.equilibrium import Rest
from quorumcast.control.plant.plant import Plant, plant_of, rest_in_range
from quorumcast.control.results import Trial
from quorumcast.errors import InvalidOption

MOST_MEMBERS = 5
STEP, LOAD = 0.1, 0.05  # of a control's trained range
LARGEST_STEP = 0.4  # of a target's standard deviation; also the step of one that integrates
DELAY_ERROR = 0.2  # of the dead time
PLANS = 30  # in one horizon at most. On a plant sampled faster, the rows between follow the plan.
ITERATIONS = 2  # of the solver for each plan, which starts from the one before
# A target has settled when it stays within this share of its step, plus its sensor's noise. A step
# counts as at least this share of the target's standard deviation, and after the load as at least
# the error that the load caused.
BAND, LEAST_STEP = 0.1, 0.2
LAST = 0.2  # the share of the rows after the load, at their end, that must be within it


class Case(NamedTuple):
    """A plant to control, from its `rest`, with its gain times a factor and more dead time."""

    name: str
    dynamics: Dynamics
    rest: Rest
    gain: float = 1.0
    delay: int = 0


def trial(committee: Committee, options: TrialOptions) -> Trial:
    plant, roles = plant_of(committee, "try"), committee.roles
    check_names("noise", options.noise, roles.targets, "targets")
    check_names("load", options.load or {}, roles.controls, "controls")
    if any(isinstance(own, tuple) for own in options.setpoint.values()):
        raise InvalidOption("setpoint: a trial steps to one number for each target, not a list")
    setpoints, loads = _usual_steps(plant)
    if not options.setpoint and not options.output_limits:
        options = options.model_copy(
            update={"setpoint": dict(zip(roles.targets, setpoints.tolist(), strict=True))}
        )
    if options.offset_window == 0:
        raise InvalidOption("offset_window: a trial needs the observer, so it cannot be 0")
    controller, problem = design(committee, options, "try")
    if options.load is not None:
        loads = np.array([options.load.get(name, 0.0) for name in roles.controls])
    half = 3 * (controller.tuning.window + plant.dynamics.depth) + 2 * problem.steps
    if plant.points[0].largest_poles() > 1 - 1 / half:  # then it swings slowly at half the gain
        half *= 2
    loop = _Loop(
        controller,
        problem,
        steps=options.steps or min(2 * half, MAX_TRIAL_STEPS),
        load=loads,
        noise=np.array(
            [options.noise.get(*own) for own in zip(roles.targets, plant.noise, strict=True)]
        ),
        seed=options.seed,
    )
    cases = [loop.report(case, options) for case in _cases(plant, options)]
    return Trial(
        settles=all(case["settles"] for case in cases),
        setpoint=plain(dict(options.setpoint), LEVEL_DIGITS),
        load=plain(dict(zip(roles.controls, loads, strict=True))),
        load_step=loop.steps // 2 + 1,
        tuning=controller.describe(),
        margins=plain(controller.tuning.margins._asdict()),
        cases=cases,
    )


def _usual_steps(plant: Plant) -> tuple[Floats, Floats]:
    """Setpoints that half the gain can reach, and loads."""
    middle, targets = plant.points[0], len(plant.noise)
    low, high = plant.ranges[:, plant.controls]
    roomy = np.where(2 * middle.levels[plant.controls] > low + high, -1, 1) * (high - low)
    # Unequal steps, so that the controls must also work against each other.
    change = STEP * roomy * np.where(np.arange(len(roomy)) % 2, -0.5, 1)
    largest = LARGEST_STEP * plant.scale[:targets]

    def reached(share: float) -> Floats:
        levels = middle.levels.copy()
        levels[plant.controls] += share * change
        rest = plant.statics.rest(middle.state, levels)
        rest = rest if rest.found else plant.statics.rest(middle.state, levels, len(change))
        return (rest.levels - middle.levels)[:targets]

    step = reached(1)
    if (excess := np.abs(step / largest).max()) > 1:
        step = reached(1 / excess).clip(-largest, largest)
    step[plant.integrating] = largest[plant.integrating]
    return middle.levels[:targets] + step, LOAD * roomy


def _cases(plant: Plant, options: TrialOptions) -> Iterator[Case]:
    own = Case("model", plant.dynamics, plant.points[0])
    yield own
    for factor in options.gain_factors:
        yield own._replace(name=f"gain × {factor:g}", gain=factor)
    responses = step_responses(plant, own.rest, 2 * plant.dynamics.depth + 1)
    dead = max(min(map(dead_time, control)) for control in responses.T)
    rows = max(round(DELAY_ERROR * dead), 1)
    usual = (rows, -rows) if dead else (rows,)
    for error in usual if options.delay_errors is None else options.delay_errors:
        yield own._replace(name=f"dead time {error:+}", delay=error)
    members = [(group, rival) for group in plant.groups for rival in group.rivals.apart()]
    chosen = np.unique(np.linspace(0, len(members) - 1, MOST_MEMBERS).round().astype(int))
    for number, (group, rival) in enumerate((members[at] for at in chosen), start=1):
        rest = rest_in_range(plant, group.statics(rival), group.usual, own.rest.levels)
        yield Case(f"member {number}", rival, rest)


@dataclass(frozen=True)
class _Loop:
    controller: Design
    problem: Problem
    steps: int
    load: Floats
    noise: Floats
    seed: int

    def run(self, case: Case) -> Floats:
        """(n_steps, n_columns): the true outputs, beside the controls that brought them about."""
        plant, horizon = self.controller.plant, self.controller.horizon
        observer, lead = self.controller.observer.filter, self.controller.observer.rows
        true, outputs, controls = case.dynamics, case.dynamics.outputs, plant.controls
        lags = np.maximum(true.taps[:, 1] + case.delay * (true.taps[:, 0] >= controls[0]), 1)
        true = replace(true, taps=np.column_stack([true.taps[:, 0], lags]))
        values = np.tile(case.rest.levels, (2 + self.steps + horizon.steps, 1))  # row 0 is the past
        felt, usual = values.copy(), case.rest.levels[controls]
        noise = np.random.default_rng(self.seed).standard_normal((lead + self.steps, outputs))
        noise *= np.pad(self.noise, (0, outputs - len(self.noise)))

        taps = horizon.dynamics.read(values, np.zeros(lead, int))
        measured = values[0, :outputs] + noise[self.steps :]
        belief = observer.follow(observer.begin(taps[0], measured[0]), taps, measured)[0]
        state, moves = case.rest.state, np.tile(usual, (horizon.steps, 1))
        stride, ahead = max(horizon.steps // PLANS, 1), np.arange(1, horizon.steps + 1)
        for row in range(1, self.steps + 1, stride):
            last = values[row - 1, controls]
            values[row : row + horizon.steps + 1, controls] = last
            predictor = Predictor(
                horizon, belief.state, horizon.dynamics.read(values, row + ahead), last
            )
            warm = moves.take(ahead + stride - 1, axis=0, mode="clip")
            moves = solve(
                replace(self.problem, last=last), predictor, warm[None], iterations=ITERATIONS
            ).moves
            rows = row + ahead[: min(stride, self.steps + 1 - row)]
            applied, load = moves[: len(rows)], np.outer(rows > self.steps // 2 + 1, self.load)
            values[rows[:, None] - 1, controls] = applied
            felt[rows[:, None] - 1, controls] = usual + case.gain * (applied - usual) + load
            trail = true.run(state, true.read(felt, rows))
            state, values[rows, :outputs] = trail[-1, : true.states], trail[:, true.states :]
            measured = values[rows, :outputs] + noise[rows - 2]
            belief = observer.follow(belief, horizon.dynamics.read(values, rows), measured)[0]
        values[1:, controls] = values[:-1, controls]
        return values[2 : self.steps + 2]

    def report(self, case: Case, options: TrialOptions) -> dict[str, Any]:
        plant, roles = self.controller.plant, self.controller.plant.roles
        with np.errstate(all="ignore"):  # a loop that runs away is reported as such
            values = self.run(case)
            applied = np.vstack([case.rest.levels, values])[:, plant.controls]
            travel = np.abs(np.diff(applied, axis=0)).sum(axis=0)
            figures = {
                name: self._figures(values[:, at], case.rest.levels[at], at)
                for at, name in enumerate(roles.targets)
                if name in options.setpoint
            }
        shown = {
            name: values[:, roles.columns.index(name)] for name in roles.targets + roles.controls
        }
        settles = np.isfinite(values).all() and all(own["settles"] for own in figures.values())
        return dict(
            plain(
                {
                    "name": case.name,
                    "settles": bool(settles),
                    "targets": figures,
                    "travel": dict(zip(roles.controls, travel, strict=True)),
                    "trajectory": shown,
                },
                LEVEL_DIGITS,
            )
        )

    def _figures(self, values: Floats, start: float, target: int) -> dict[str, Any]:
        setpoint, half = self.problem.setpoint[0, target], self.steps // 2
        errors = (values - setpoint) * (1 if setpoint >= start else -1)
        step = max(abs(setpoint - start), LEAST_STEP * self.controller.plant.scale[target])
        band, end = BAND * step + self.noise[target], errors[-max(int(LAST * half), 1) :]
        outside = np.flatnonzero(~(np.abs(errors[:half]) <= band))
        settling = int(outside[-1]) + 1 if len(outside) else 0
        peak = np.abs(errors[half:]).max()
        return {
            "settles": bool(np.sqrt(np.mean(end**2)) < band + BAND * max(peak - step, 0)),
            "overshoot": max(errors[:half].max(), 0.0) / step,
            "settling_time": settling if settling < half else None,
            "load_peak": peak,
            "final_error": np.abs(end).mean(),
        }
