"""The control problem as arrays, checked against the model. For moves u and their forecast y,

    cost = Σ weight · (y − setpoint)² + Σ move_penalty · (Δu)² + Σ limit_penalty · excess²
           + Σ control_weight · (u − control_target)²,

where the excess is how far y lies outside its soft limits. Bounds and rate limits are hard. After
the control horizon, the last free move is held.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from quorumcast.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.control.options import ControllerOptions, check_names
from quorumcast.control.plant.plant import Plant
from quorumcast.data.table import TooLarge
from quorumcast.errors import InvalidOption
from quorumcast.records import Roles

MAX_UNKNOWNS = 1_000  # moves and limited outputs
MOST_FREE_MOVES = 150  # unless more are asked for; later ones hardly change the first
LIMIT_PENALTY = 1_000.0  # by default, with each column measured in its standard deviations
CONTROL_WEIGHT = 0.01  # by default, of the move penalty: a spare control returns in tens of rows

_NEEDS = {
    "weight": "setpoint",
    "limit_penalty": "output_limits",
    "control_weight": "control_target",
}


@dataclass(frozen=True, kw_only=True)
class Weights:
    """The cost's quadratic part, which with the observer decides the loop's margins.

    steps, free: the horizon and the control horizon
    weight: (n_targets,). move_penalty, control_weight: (n_controls,), NaN until they are tuned.
    """

    steps: int
    free: int
    weight: Floats
    move_penalty: Floats
    control_weight: Floats

    @cached_property
    def key(self) -> tuple[int, int, bytes]:
        arrays = np.concatenate([self.weight, self.move_penalty, self.control_weight])
        return self.steps, self.free, arrays.tobytes()

    def completed(self, move_penalty: Floats) -> "Weights":
        """With these penalties where none was given, and control weights to suit them."""
        moving = np.where(np.isnan(self.move_penalty), move_penalty, self.move_penalty)
        usual = CONTROL_WEIGHT * np.maximum(moving, move_penalty)
        pulling = np.where(np.isnan(self.control_weight), usual, self.control_weight)
        return replace(self, move_penalty=moving, control_weight=pulling)

    def blocked(self, by_moves: Floats) -> Floats:
        """Derivatives (…, n_steps × n_controls) as those by the free moves."""
        if self.free == self.steps:
            return by_moves
        count = len(self.move_penalty)
        by_free = by_moves[..., : self.free * count].copy()
        later = by_moves[..., self.free * count :]
        by_free[..., -count:] += later.reshape(*later.shape[:-1], -1, count).sum(axis=-2)
        return by_free

    @cached_property
    def differences(self) -> Floats:
        """From the free moves to their changes."""
        size = self.free * len(self.move_penalty)
        return np.eye(size) - np.eye(size, k=-len(self.move_penalty))

    @cached_property
    def _on_moves(self) -> Floats:
        moving = self.differences.T * np.tile(self.move_penalty, self.free) @ self.differences
        return moving + np.diag(self.blocked(np.tile(self.control_weight, self.steps)))

    def hessian(self, by_free: Floats) -> Floats:
        """Half the cost's, for the targets' derivatives (n_steps, n_targets, n_free_moves)."""
        design = (by_free * np.sqrt(self.weight)[:, None]).reshape(-1, by_free.shape[2])
        return design.T @ design + self._on_moves


@dataclass(frozen=True, kw_only=True)
class Problem:
    """
    setpoint: (n_steps, n_targets). limits: (2, n_steps, n_targets), infinite where open.
    limit_penalty: (n_targets,), zero for a target without limits
    bounds: (2, n_controls)
    last, max_move, control_target: (n_controls,), where `last` was applied one step ago
    move_scale: (n_controls,), the controls' standard deviations
    cost_scale: the cost of missing every setpoint by one standard deviation for one step
    """

    weights: Weights
    setpoint: Floats
    limits: Floats
    limit_penalty: Floats
    bounds: Floats
    last: Floats
    max_move: Floats
    control_target: Floats
    move_scale: Floats
    cost_scale: float

    @property
    def steps(self) -> int:
        return len(self.setpoint)

    @property
    def first_bounds(self) -> Floats:
        """(2, n_controls). Where `last` is too far outside the bounds, they overrule the rate."""
        reach: Floats = np.array([self.last - self.max_move, self.last + self.max_move])
        return reach.clip(*self.bounds)

    def changes(self, moves: Floats) -> Floats:
        changes = moves.copy()
        changes[..., 0, :] -= self.last
        changes[..., 1:, :] -= moves[..., :-1, :]
        return changes

    def excess(self, point: Floats) -> Floats:
        return np.asarray(point - np.minimum(np.maximum(point, self.limits[0]), self.limits[1]))

    def cost(self, moves: Floats, point: Floats) -> Floats:
        """Of moves (…, n_steps, n_controls) and their forecasts (…, n_steps, n_targets)."""
        weights = self.weights
        total = (point - self.setpoint) ** 2 @ weights.weight
        total += self.changes(moves) ** 2 @ weights.move_penalty
        total += (moves - self.control_target) ** 2 @ weights.control_weight
        total += self.excess(point) ** 2 @ self.limit_penalty
        return np.asarray(np.add.reduce(total, -1))

    def feasible(self, moves: Floats) -> Floats:
        """Moves (…, n_steps, n_controls), each cut to what the one before allows."""
        moves = np.minimum(np.maximum(moves, self.bounds[0]), self.bounds[1])
        free = self.weights.free
        if np.isfinite(self.max_move).any():
            moves[..., 0, :] = np.clip(moves[..., 0, :], *self.first_bounds)
            for step in range(1, free):
                before, own = moves[..., step - 1, :], moves[..., step, :]
                np.minimum(np.maximum(own, before - self.max_move), before + self.max_move, out=own)
        moves[..., free:, :] = moves[..., free - 1 : free, :]
        return np.asarray(moves)


def count_steps(options: ControllerOptions, committee: Committee) -> int:
    """The horizon. Refuses options that do not fit the model or each other."""
    roles = committee.roles
    _check_options(options, roles)
    lists = {name: len(own) for name, own in options.setpoint.items() if isinstance(own, tuple)}
    steps = options.horizon or max(lists.values(), default=0) or committee.horizon
    for name, length in lists.items():
        if length != steps:
            raise InvalidOption(
                f"setpoint: {name!r} has {length} values; give one number, or one for each of the "
                f"{steps} steps"
            )
    per_step = len(roles.controls) + len(options.output_limits)
    if steps * per_step > MAX_UNKNOWNS:
        raise TooLarge(
            f"horizon: {steps:,} steps make {steps * per_step:,} moves and limited outputs, and "
            f"the limit is {MAX_UNKNOWNS:,}: use a horizon of at most {MAX_UNKNOWNS // per_step}"
        )
    if (options.control_horizon or 0) > steps:
        raise InvalidOption(f"control_horizon: cannot be longer than the horizon, {steps}")
    return steps


def _check_options(options: ControllerOptions, roles: Roles) -> None:
    for option in ("setpoint", "weight", "output_limits", "limit_penalty"):
        check_names(option, getattr(options, option), roles.targets, "targets")
    for option in ("bounds", "max_move", "move_penalty", "control_target"):
        check_names(option, getattr(options, option), roles.controls, "controls")
    if not options.setpoint and not options.output_limits:
        raise InvalidOption("give a `setpoint` or `output_limits` for at least one target")
    for option, needs in _NEEDS.items():
        for name in getattr(options, option):
            if name not in getattr(options, needs):
                raise InvalidOption(f"{option}: {name!r} has no `{needs}` for it to apply to")


def pose(options: ControllerOptions, plant: Plant, steps: int) -> Problem:
    """At the middle operating point, and with the penalties that were not given still open."""
    targets, controls = plant.roles.targets, plant.roles.controls
    variance = plant.scale[: len(targets)] ** 2
    weight = _by_column(options.weight, targets, [name in options.setpoint for name in targets])
    limited = np.array([name in options.output_limits for name in targets])
    cost_scale = float(weight @ variance or limited @ variance or 1)
    setpoint = np.zeros((steps, len(targets)))
    for column, name in enumerate(targets):
        setpoint[:, column] = options.setpoint.get(name, 0)
    unlimited = np.full((2, len(targets)), [[-np.inf], [np.inf]])
    limits = _ends(options, "output_limits", targets, unlimited)
    pulled = [np.nan if name in options.control_target else 0 for name in controls]
    return Problem(
        weights=Weights(
            steps=steps,
            free=options.control_horizon or min(steps, MOST_FREE_MOVES),
            weight=weight,
            move_penalty=_by_column(options.move_penalty, controls, np.nan),
            control_weight=_by_column(options.control_weight, controls, pulled),
        ),
        setpoint=setpoint,
        limits=np.repeat(limits[:, None], steps, axis=1),
        limit_penalty=_by_column(
            options.limit_penalty, targets, limited * LIMIT_PENALTY * cost_scale / variance
        ),
        bounds=_ends(options, "bounds", controls, plant.ranges[:, plant.controls]),
        last=plant.points[0].levels[plant.controls],
        max_move=_by_column(options.max_move, controls, np.inf),
        control_target=_by_column(options.control_target, controls, 0),
        move_scale=plant.scale[plant.controls],
        cost_scale=cost_scale,
    )


def _ends(
    options: ControllerOptions, option: str, names: tuple[str, ...], defaults: Floats
) -> Floats:
    """The lower and upper ends (2, n_names) that `option` gives. Refuses a pair that crosses."""
    given = np.array([getattr(options, option).get(name, (None, None)) for name in names], float).T
    ends = np.where(np.isnan(given), defaults, given)
    for name, low, high in zip(names, *ends, strict=True):
        if low > high:
            raise InvalidOption(
                f"{option}: the lower end of {name!r}, {low:g}, is above the upper, {high:g}"
            )
    return ends


def _by_column(given: Mapping[str, float], names: tuple[str, ...], defaults: ArrayLike) -> Floats:
    values = np.full(len(names), defaults, dtype=np.float64)
    for name, value in given.items():
        values[names.index(name)] = value
    return values
