"""From a controller's options to its problem: the checks against the model, and the defaults."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quorumcast.basics.arrays import Floats
from quorumcast.basics.records import Roles
from quorumcast.committee.figures import plain
from quorumcast.control.monitor.monitor import FaultPolicy
from quorumcast.control.monitor.thresholds import Thresholds
from quorumcast.control.mpc.problem import ControlProblem
from quorumcast.control.mpc.weights import CostWeights, spaced_knots
from quorumcast.control.options import ControllerOptions, check_names
from quorumcast.control.plant.plant import Plant
from quorumcast.data.table import TooLarge
from quorumcast.errors import InvalidOption

MAX_UNKNOWNS = 1_000  # The most moves and limited outputs in one problem.
MAX_FREE_MOVES = 150  # Later moves hardly change the first, and are held unless asked for.
LIMIT_PENALTY = 1_000.0  # The default, with each column measured in its standard deviations.
MIN_PATIENCE_SAMPLES = 4  # By default, no fewer samples than this are missed before failing safe.

_TARGET_OPTIONS = ("setpoint", "weight", "output_limits", "limit_penalty")
_CONTROL_OPTIONS = (
    "bounds",
    "max_move",
    "move_penalty",
    "control_target",
    "control_cost",
    "control_levels",
    "fail_safe",
)
_NEEDS = {
    "weight": "setpoint",
    "limit_penalty": "output_limits",
    "control_weight": "control_target",
}


def pose(options: ControllerOptions, plant: Plant, trained_horizon: int) -> ControlProblem:
    """Build the problem at the middle operating point. Penalties that are to be tuned are NaN.

    Refuses options that do not fit the model or each other.
    """
    targets, controls = plant.roles.targets, plant.roles.controls
    _check_names(options, plant.roles)
    steps = _count_steps(options, plant.roles, trained_horizon)
    variance, move_scale = plant.scale[: len(targets)] ** 2, plant.scale[plant.controls]
    weight = _by_column(options.weight, targets, _usual_weights(options, targets, variance))
    limited = np.array([name in options.output_limits for name in targets])
    price = _by_step(options.control_cost, controls, steps, 0.0)
    cost_scale = max(float(weight @ variance), _price_scale(price, move_scale))
    cost_scale = cost_scale or float(limited @ variance) or 1.0
    levels = {controls.index(name): np.unique(own) for name, own in options.control_levels.items()}
    usual_bounds = plant.ranges[:, plant.controls]
    for index, own in levels.items():
        usual_bounds[:, index] = own[0], own[-1]
    pulled = [np.nan if name in options.control_target else 0 for name in controls]
    problem = ControlProblem(
        weights=CostWeights(
            steps=steps,
            knots=_knots(options, steps),
            weight=weight,
            move_penalty=_by_column(options.move_penalty, controls, np.nan),
            control_weight=_by_column(options.control_weight, controls, pulled),
        ),
        setpoint=_by_step(options.setpoint, targets, steps, 0.0),
        limits=_ends(options, "output_limits", targets, steps, [[-np.inf], [np.inf]]),
        limit_penalty=_by_column(
            options.limit_penalty, targets, limited * LIMIT_PENALTY * cost_scale / variance
        ),
        bounds=_ends(options, "bounds", controls, steps, usual_bounds),
        price=price,
        last=plant.points[0].levels[plant.controls],
        max_move=_by_column(options.max_move, controls, np.inf),
        control_target=_by_column(options.control_target, controls, 0),
        levels=levels,
        fail_safe=_by_column(options.fail_safe, controls, np.nan),
        move_scale=move_scale,
        cost_scale=cost_scale,
    )
    _check_controls(options, problem, controls)
    return problem


def fault_policy(
    options: ControllerOptions, problem: ControlProblem, thresholds: Thresholds
) -> FaultPolicy:
    """Build the fault checks' settings from the options, with defaults for the rest."""
    plant, ends = thresholds.observer.plant, thresholds.valid_range
    if options.valid_range:
        names = plant.roles.forecast + plant.roles.inputs
        ends = _ends(options, "valid_range", names, 1, ends)[:, 0]
    patience = options.fail_safe_after
    if patience is None:
        patience = max(thresholds.steps, MIN_PATIENCE_SAMPLES * plant.longest_period)
    valves = thresholds.valves(problem.bounds[:, 0])
    return FaultPolicy(ends[0].tolist(), ends[1].tolist(), patience, valves)


def _check_names(options: ControllerOptions, roles: Roles) -> None:
    for option in _TARGET_OPTIONS:
        check_names(option, getattr(options, option), roles.targets, "targets")
    for option in _CONTROL_OPTIONS:
        check_names(option, getattr(options, option), roles.controls, "controls")
    readings = roles.forecast + roles.inputs
    check_names("valid_range", options.valid_range, readings, "targets and inputs")
    if not options.setpoint and not options.output_limits:
        raise InvalidOption("give a `setpoint` or `output_limits` for at least one target")
    for option, needs in _NEEDS.items():
        for name in getattr(options, option):
            if name not in getattr(options, needs):
                raise InvalidOption(f"{option}: {name!r} has no `{needs}` for it to apply to")


def _lists(options: ControllerOptions) -> Iterator[tuple[str, str, int]]:
    """The option, the column and the length of each value that is given by step."""
    for option in ("setpoint", "control_cost", "output_limits", "bounds"):
        for name, given in getattr(options, option).items():
            for own in given if option in ("output_limits", "bounds") else (given,):
                if isinstance(own, tuple):
                    yield option, name, len(own)


def _count_steps(options: ControllerOptions, roles: Roles, trained_horizon: int) -> int:
    lists, per_step = list(_lists(options)), len(roles.controls) + len(options.output_limits)
    longest = max((length for _, _, length in lists), default=0)
    steps = options.horizon or longest or max(min(trained_horizon, MAX_UNKNOWNS // per_step), 1)
    for option, name, length in lists:
        if length != steps:
            raise InvalidOption(
                f"{option}: {name!r} has {length} values; give one number, or one for each of the "
                f"{steps} steps"
            )
    if steps * per_step > MAX_UNKNOWNS:
        raise TooLarge(
            f"horizon: {steps:,} steps make {steps * per_step:,} moves and limited outputs, and "
            f"the limit is {MAX_UNKNOWNS:,}: use a horizon of at most {MAX_UNKNOWNS // per_step}"
        )
    if (options.control_horizon or 0) > steps:
        raise InvalidOption(f"control_horizon: cannot be longer than the horizon, {steps}")
    return steps


def _knots(options: ControllerOptions, steps: int) -> tuple[int, ...]:
    """Choose the free moves. With a schedule or a switched control, late moves matter too."""
    if options.control_horizon:
        return tuple(range(options.control_horizon))
    if options.control_levels or options.control_cost or any(_lists(options)):
        return tuple(range(min(steps, MAX_FREE_MOVES)))
    return spaced_knots(steps)


def _usual_weights(
    options: ControllerOptions, targets: tuple[str, ...], variance: Floats
) -> list[float]:
    """Return the default weights, rounded as they are shown. The first tracked target has 1."""
    tracked = [name in options.setpoint for name in targets]
    unit = variance[tracked.index(True)] if any(tracked) else 0.0
    return list(plain(tracked * (unit / variance)))


def _price_scale(price: Floats, move_scale: Floats) -> float:
    """About the price of a standard deviation of each control for one step.

    It is rounded to a power of four, so that one tuning serves while the prices roll by.
    """
    scale = float(np.abs(price).max(axis=0) @ move_scale)
    return float(4.0 ** np.floor(np.log2(scale) / 2)) if scale else 0.0


def _check_controls(
    options: ControllerOptions, problem: ControlProblem, controls: tuple[str, ...]
) -> None:
    for name, value in options.fail_safe.items():
        low, high = problem.bounds[:, :, controls.index(name)]
        if not low.min() <= value <= high.max():
            raise InvalidOption(
                f"fail_safe: {value:g} is outside the bounds of {name!r}, {low.min():g} to "
                f"{high.max():g}; give `bounds` that hold it"
            )
        if value not in options.control_levels.get(name, (value,)):
            raise InvalidOption(f"fail_safe: {value:g} is not among the levels of {name!r}")
    for index, levels in problem.levels.items():
        name, (low, high) = controls[index], problem.bounds[:, :, index, None]
        if len(levels) < 2:
            raise InvalidOption(f"control_levels: {name!r} needs at least two different levels")
        if not ((levels >= low) & (levels <= high)).any(axis=1).all():
            raise InvalidOption(f"control_levels: no level of {name!r} is within its `bounds`")
        if 0 < problem.max_move[index] < np.diff(levels).max():
            raise InvalidOption(f"max_move: {name!r} could not get from one level to the next")


def _ends(
    options: ControllerOptions, option: str, names: tuple[str, ...], steps: int, defaults: ArrayLike
) -> Floats:
    """The lower and upper ends (2, n_steps, n_names) of an `option`. Refuses any that cross."""
    ends = np.empty((2, steps, len(names)))
    ends[:] = np.asarray(defaults)[:, None]
    for name, pair in getattr(options, option).items():
        low, high = ends[:, :, names.index(name)]
        for end, given in zip((low, high), pair, strict=True):
            values = np.array(given, dtype=np.float64)
            np.copyto(end, values, where=values == values)
        if (crossed := low > high).any():
            raise InvalidOption(
                f"{option}: the lower end of {name!r}, {low[crossed][0]:g}, is above the upper, "
                f"{high[crossed][0]:g}"
            )
    return ends


def _by_step(
    given: Mapping[str, Any], names: tuple[str, ...], steps: int, default: float
) -> Floats:
    values = np.full((steps, len(names)), default)
    for name, value in given.items():
        values[:, names.index(name)] = value
    return values


def _by_column(given: Mapping[str, float], names: tuple[str, ...], defaults: ArrayLike) -> Floats:
    values = np.full(len(names), defaults, dtype=np.float64)
    for name, value in given.items():
        values[names.index(name)] = value
    return values
