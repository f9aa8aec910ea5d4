"""What a caller should know about a plan before acting on it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.basics.notices import Notice
from quorumcast.committee.committee import Committee
from quorumcast.control.monitor.monitor import FaultPolicy, PlantMonitor
from quorumcast.control.monitor.sensors import Fault
from quorumcast.control.mpc.design import ControllerDesign
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.mpc.sqp import MAX_ITERATIONS, Solution
from quorumcast.control.options import ControlOptions
from quorumcast.control.plant.simulation import forecast_out_of_range
from quorumcast.control.readiness.excitation import MIN_LEVELS

SMALL_MARGINS = (0.6, 1.7)  # A loop that is stable only within these gains earns a notice.
MAX_CAUSES = 3  # A notice repeats at most this many of the readiness warnings.
AT_BOUND = 1e-9  # A move within this share of its range from a bound is at that bound.

Readiness = dict[str, Any] | None

_STOPS = {
    "time_limit": "the time limit was reached",
    "iteration_limit": f"it took {MAX_ITERATIONS} iterations",
    "stalled": "it found no step that it could trust",
}
_FAULTS = {
    Fault.FROZEN: ("sensor_frozen", "repeats one value, as no working sensor would"),
    Fault.LOST: ("sensor_lost", "has no recent value"),
    Fault.INVALID: ("sensor_invalid", "is outside its valid range, {low:g} to {high:g}"),
}


def about_design(
    controller: ControllerDesign, options: ControlOptions, readiness: Readiness, rows: int
) -> Iterator[Notice]:
    """Yield notices about the model and the tuning. `rows` is the length of the history."""
    if readiness and not readiness["ready"]:
        causes = "; ".join(warning["message"] for warning in readiness["warnings"][:MAX_CAUSES])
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
    elif low > SMALL_MARGINS[0] or high < SMALL_MARGINS[1]:
        message = f"this tuning is stable only from {low:.2g} to {high:.2g} times the model's gain"
        yield Notice("small_margin", message)
    if not options.state and rows < controller.plant.dynamics.depth + controller.tuning.window:
        message = (
            f"the history has {rows} rows, so the observer is hastier than it was tuned to be: "
            f"send {controller.rows}"
        )
        yield Notice("short_history", message)


def about_faults(monitor: PlantMonitor, policy: FaultPolicy, fails_safe: bool) -> Iterator[Notice]:
    """Yield a notice for each fault of a sensor or a valve, with what is done about it."""
    plant = monitor.thresholds.observer.plant
    roles = plant.roles
    for column, (name, sensor) in enumerate(zip(roles.columns, monitor.sensors, strict=False)):
        faults = sensor.fault | sensor.verdict
        is_target = column < len(roles.targets)
        if is_target and monitor.is_unusable(column) and not sensor.fault:
            faults |= Fault.LOST
        if not faults:
            if sensor.after_gap and plant.periods[column] == 1:
                yield Notice("missing_values", f"the newest {name!r} is missing, and was estimated")
            continue
        outcome = "its last good value is used" if name in roles.inputs else "the model runs on"
        if is_target and fails_safe:
            outcome = "the controls are held at their fail-safe values"
        for fault, (code, what) in _FAULTS.items():
            if faults & fault:
                what = what.format(low=policy.low[column], high=policy.high[column])
                if sensor.good_samples:
                    what = "is back, and must prove itself for a few more samples"
                yield Notice(code, f"{name!r} {what}: {outcome}")
        if faults & Fault.SPIKE:
            message = (
                f"the newest {name!r} is far from its forecast, and is ignored unless it lasts"
            )
            yield Notice("sensor_spike", message)
    if fails_safe:
        message = "a target has no reading to believe: the controls are held until it is back"
        yield Notice("fail_safe", message)
    for name, valve in zip(roles.controls, monitor.valves, strict=True):
        if valve.stuck:
            message = (
                f"the plant does not answer the moves of {name!r}: it is kept near "
                f"{valve.centre:.4g}, and tried with small steps until it does"
            )
            yield Notice("valve_stuck", message)


def about_limits(
    monitor: PlantMonitor, options: ControlOptions, problem: ControlProblem, reach: Floats
) -> Iterator[Notice]:
    """Yield a notice for each target that is past its limits, or is forecast to pass them.

    reach: (2, n_steps, n_targets), the forecast with its margins
    """
    if not options.output_limits:
        return
    thresholds, excess = monitor.thresholds, np.abs(problem.excess(reach)).max(axis=0)
    present = monitor.present_excess(problem.limits[0].min(axis=0), problem.limits[1].max(axis=0))
    for target, name in enumerate(thresholds.observer.plant.roles.targets):
        ahead, slight = excess[:, target], thresholds.slight_excess[target]
        what = f"the {options.level:g}% interval" if options.level else "the forecast"
        causes = []
        if present[target] > slight:
            causes.append(f"{name!r} is past its limits by {present[target]:.3g}")
        if ahead.max() > slight:
            causes.append(
                f"{what} of {name!r} passes its limits by {ahead.max():.3g} at step "
                f"{ahead.argmax() + 1}"
            )
        if causes:
            yield Notice("output_limit_exceeded", ", and ".join(causes))


def about_plan(
    committee: Committee,
    options: ControlOptions,
    problem: ControlProblem,
    solution: Solution,
    monitor: PlantMonitor,
    readiness: Readiness,
) -> Iterator[Notice]:
    """Yield notices where the solver fell short, or the plan leaves what the log has shown."""
    if solution.status != "converged":
        message = f"the solver stopped as {_STOPS[solution.status]}: these are its best moves"
        yield Notice("not_converged", message)
    yield from _out_of_range(committee, monitor, solution)
    for index, name in enumerate(committee.roles.controls):
        moves, last = solution.moves[:, index], monitor.controls[index]
        if abs(moves[0] - last) > problem.max_move[index] + AT_BOUND * problem.move_scale[index]:
            message = f"{name!r} was {last:g}, and moves by more than `max_move` to keep its bounds"
            yield Notice("max_move_exceeded", message)
        if index not in problem.levels:
            yield from _about_range(name, moves, problem.bounds[..., index], options, readiness)


def _out_of_range(
    committee: Committee, monitor: PlantMonitor, solution: Solution
) -> Iterator[Notice]:
    spec, newest = committee.history_spec, monitor.recent[-1, : len(monitor.sensors)]
    (low, high), targets = spec.ranges[0], solution.point.shape[1]
    values = np.empty((len(solution.moves), len(low)))
    values[:, : len(newest)], values[:, len(newest) :] = newest, solution.moves
    if np.count_nonzero((values < low) | (values > high)):
        yield from spec.out_of_range(values[None])[0]
    if np.count_nonzero((solution.point < low[:targets]) | (solution.point > high[:targets])):
        yield from forecast_out_of_range(committee, solution.point)


def _about_range(
    name: str, moves: Floats, bounds: Floats, options: ControlOptions, readiness: Readiness
) -> Iterator[Notice]:
    for given, end in zip(options.bounds.get(name, (None, None)), bounds, strict=True):
        if given is None and (np.abs(moves - end) <= AT_BOUND * (bounds[1] - bounds[0])).any():
            message = f"{name!r} has no `bounds` there, and stops at its trained {end[0]:g}"
            yield Notice("bounds_assumed", message)
    logged = (readiness or {}).get("excitation", {}).get(name)
    if logged and logged["changes"] and logged["levels"] < MIN_LEVELS:
        low, high = logged["range"]
        if low < moves[0] < high:
            message = (
                f"the log has {name!r} only at {low:g} and {high:g}, so what lies between is "
                "assumed; give `control_levels` if it can take no other value"
            )
            yield Notice("between_levels", message)
