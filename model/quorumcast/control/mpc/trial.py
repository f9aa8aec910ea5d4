"""`trial`: the controller in closed loop on its model, on wrong versions of it, and under faults.

Every case starts at rest at the middle operating point, and the setpoints step in its first row.
Then an unmeasured load is added to the controls halfway, or a sensor fails for a while.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.committee.figures import LEVEL_DIGITS, plain
from quorumcast.control.mpc.closed_loop import Case, CaseRun, ClosedLoop, SensorFault
from quorumcast.control.mpc.design import design
from quorumcast.control.mpc.fault_free import run_fault_free
from quorumcast.control.mpc.prediction import dead_time, step_responses
from quorumcast.control.options import MAX_TRIAL_STEPS, TrialOptions, check_names
from quorumcast.control.plant.plant import Plant, plant_of, rest_in_range
from quorumcast.control.results import Trial
from quorumcast.errors import InvalidOption

MAX_MEMBERS = 5  # At most so many members each stand in for the plant in a case of their own.
STEP, LOAD = 0.1, 0.05  # The default step and load are these shares of a control's trained range.
LARGEST_STEP = 0.4  # In a target's standard deviations. One that integrates always takes this step.
DELAY_ERROR = 0.2  # The default errors in the dead time are this share of it.
# A target has settled when it stays within this share of its step, plus its sensor's noise. A step
# counts as at least this share of the target's standard deviation, and after the load as at least
# the error that the load caused.
BAND, LEAST_STEP = 0.1, 0.2
JUDGED_SHARE = 0.1  # This share of a case's rows, at its end, must be within that band.
AT_BOUND = 1e-3  # A control within this many standard deviations of a bound is held by it.
# A loop is given this many times the observer's window and the delay, plus so many horizons, to
# settle after the step, and as long again after the load.
SETTLING_WINDOWS, SETTLING_HORIZONS = 3, 2
SECOND_STEP = -0.5  # Every second control steps by this share, to work against the others.


def trial(committee: Committee, options: TrialOptions) -> Trial:
    """Run every case under the controller that `options` pose."""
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
    controller, problem, policy = design(committee, options, "try")
    if options.load is not None:
        loads = np.array([options.load.get(name, 0.0) for name in roles.controls])
    delay = plant.dynamics.depth + plant.longest_period - 1
    half = SETTLING_WINDOWS * (controller.tuning.window + delay) + SETTLING_HORIZONS * problem.steps
    if plant.points[0].largest_poles() > 1 - 1 / half:  # It then swings slowly at half the gain.
        half *= 2
    noise = [options.noise.get(*own) for own in zip(roles.targets, plant.noise, strict=True)]
    steps = options.steps or min(2 * half, MAX_TRIAL_STEPS)
    loop = ClosedLoop(controller, problem, policy, steps, loads, np.array(noise), options.seed)
    with np.errstate(all="ignore"):  # A loop that runs away is reported as such.
        wrong = list(_wrong_plants(plant, options))
        runs = zip(wrong, run_fault_free(loop, wrong), strict=True)
        cases = [_report(loop, case, run, options) for case, run in runs]
        for shorter, case in _sensor_faults(loop) if options.sensor_faults else ():
            cases.append(_report(shorter, case, shorter.run(case), options))
    return Trial(
        settles=all(case["settles"] for case in cases),
        setpoint=plain(dict(options.setpoint), LEVEL_DIGITS),
        load=plain(dict(zip(roles.controls, loads, strict=True))),
        load_step=steps // 2 + 1,
        tuning=controller.describe(policy),
        margins=plain(controller.tuning.margins._asdict()),
        cases=cases,
    )


def _usual_steps(plant: Plant) -> tuple[Floats, Floats]:
    """Setpoints that half the gain can reach, and loads."""
    middle, targets = plant.points[0], len(plant.noise)
    low, high = plant.ranges[:, plant.controls]
    roomy = np.where(2 * middle.levels[plant.controls] > low + high, -1, 1) * (high - low)
    change = STEP * roomy * np.where(np.arange(len(roomy)) % 2, SECOND_STEP, 1)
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


def _wrong_plants(plant: Plant, options: TrialOptions) -> Iterator[Case]:
    """The model, the model with each error in gain and in dead time, and some members."""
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
    chosen = np.unique(np.linspace(0, len(members) - 1, MAX_MEMBERS).round().astype(int))
    for number, (group, rival) in enumerate((members[at] for at in chosen), start=1):
        rest = rest_in_range(plant, group.statics(rival), group.usual, own.rest.levels)
        yield Case(f"member {number}", rival, rest)


def _sensor_faults(loop: ClosedLoop) -> Iterator[tuple[ClosedLoop, Case]]:
    """The first watched sensor is lost, or sticks at its first value, just after the step.

    The fault lasts until the controller has failed safe, and the case until it has had time to
    settle again.
    """
    plant, settling = loop.controller.plant, loop.steps // 2
    target, rest = int(loop.problem.watched.argmax()), plant.points[0]
    rows = range(1, 1 + min(loop.policy.patience + 2 * plant.periods[target], settling))
    shorter = replace(loop, steps=min(rows.stop + settling, loop.steps))
    for name, reading in (("sensor lost", np.nan), ("sensor stuck", float(rest.levels[target]))):
        yield shorter, Case(name, plant.dynamics, rest, fault=SensorFault(target, rows, reading))


def _report(loop: ClosedLoop, case: Case, run: CaseRun, options: TrialOptions) -> dict[str, Any]:
    """A case's figures as JSON."""
    plant, roles, values = loop.controller.plant, loop.controller.plant.roles, run.values
    travel = np.abs(np.diff(np.vstack([case.rest.levels, values])[:, plant.controls], axis=0))
    kept, blocked = _judge_constraints(loop, case, values, options)
    figures = {
        name: _figures(loop, case, values[:, target], target, blocked)
        for target, name in enumerate(roles.targets)
        if name in options.setpoint
    }
    settles = np.isfinite(values).all() and kept and all(own["settles"] for own in figures.values())
    shown = roles.targets + roles.controls
    report = {
        "name": case.name,
        "settles": bool(settles),
        "blocked": blocked,
        "flagged": run.flagged,
        "targets": figures,
        "travel": dict(zip(roles.controls, travel.sum(axis=0), strict=True)),
        "trajectory": {name: values[:, roles.columns.index(name)] for name in shown},
    }
    return dict(plain(report, LEVEL_DIGITS))


def _judged(loop: ClosedLoop) -> slice:
    """The last rows of a case."""
    return slice(-max(int(JUDGED_SHARE * loop.steps), 1), None)


def _judge_constraints(
    loop: ClosedLoop, case: Case, values: Floats, options: TrialOptions
) -> tuple[bool, bool]:
    """Whether the limits are kept in the end, and whether a limit or a given bound then acts."""
    plant, problem, last = loop.controller.plant, loop.problem, _judged(loop)
    targets, steps = len(plant.noise), np.arange(loop.steps)[last] % problem.steps
    band = BAND * LEAST_STEP * plant.scale[:targets] + loop.noise
    (low, high), ends = problem.limits[:, steps], values[last, :targets]
    outside = np.maximum(low - ends, ends - high)
    travelled = np.abs(ends - case.rest.levels[:targets]).mean(axis=0)
    kept = (outside.clip(0).mean(axis=0) < band + BAND * travelled).all()
    # A switched control is always at a bound, so only the mean says whether that holds it.
    gaps = np.abs((values[last][:, plant.controls] - problem.bounds[:, steps]).mean(axis=1))
    given = [options.bounds.get(name, (None, None)) for name in plant.roles.controls]
    bounded = np.array([[end is not None for end in pair] for pair in given]).T
    held = bounded & (gaps < AT_BOUND * problem.move_scale)
    return bool(kept), bool(held.any() or (outside.max(axis=0) > -band).any())


def _figures(
    loop: ClosedLoop, case: Case, values: Floats, target: int, blocked: bool
) -> dict[str, Any]:
    """One target's figures. Where a constraint blocks its setpoint, it need only come to rest."""
    setpoint, start = loop.problem.setpoint[0, target], case.rest.levels[target]
    half = loop.steps if case.fault else loop.steps // 2
    errors = (values - setpoint) * (1 if setpoint >= start else -1)
    step = max(abs(setpoint - start), LEAST_STEP * loop.controller.plant.scale[target])
    band, end = BAND * step + loop.noise[target], errors[_judged(loop)]
    outside = np.flatnonzero(~(np.abs(errors[:half]) <= band))
    settling = int(outside[-1]) + 1 if len(outside) else 0
    peak = np.abs(errors[half:]).max(initial=0)
    allowed = band + BAND * max(peak - step, 0)
    if loop.problem.levels:  # Switching leaves a ripple, so the mean is judged beside it.
        settles = abs(end.mean()) < allowed + end.std() and end.std() < step + allowed
    else:
        settles = np.sqrt(np.mean(end**2)) < allowed
    return {
        "settles": bool(settles or (blocked and end.std() < allowed)),
        "overshoot": max(errors[:half].max(), 0.0) / step,
        "settling_time": settling if settling < half else None,
        "load_peak": peak,
        "final_error": np.abs(end).mean(),
    }
