"""The control problem as arrays, checked against the model. For moves u and their forecast y,

    cost = Σ weight · (y − setpoint)² + Σ move_penalty · (Δu)² + Σ limit_penalty · excess²,

where the excess is how far y lies outside its soft limits. Bounds and rate limits are hard.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.committee import Committee
from quorumcast.control.options import ControlOptions, check_names
from quorumcast.data.table import TooLarge
from quorumcast.errors import InvalidOption
from quorumcast.records import Roles

MAX_UNKNOWNS = 1_000  # moves and limited outputs
# The default penalties, with each column measured in its standard deviations.
MOVE_PENALTY, LIMIT_PENALTY = 0.1, 1_000.0


@dataclass(frozen=True, kw_only=True)
class Problem:
    """
    setpoint: (n_steps, n_targets). limits: (2, n_steps, n_targets), infinite where open.
    weight, limit_penalty: (n_targets,), zero for a target without a setpoint or limits
    bounds: (2, n_controls)
    last, max_move, move_penalty: (n_controls,), where `last` was applied one step ago
    move_scale: (n_controls,), the controls' standard deviations
    cost_scale: the cost of missing every setpoint by one standard deviation for one step
    """

    setpoint: Floats
    weight: Floats
    limits: Floats
    limit_penalty: Floats
    bounds: Floats
    last: Floats
    max_move: Floats
    move_penalty: Floats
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
        changes: Floats = moves - np.vstack([self.last, moves[:-1]])
        return changes

    def excess(self, point: Floats) -> Floats:
        allowed: Floats = point.clip(*self.limits)
        return point - allowed

    def cost(self, moves: Floats, point: Floats) -> float:
        tracking = (point - self.setpoint) ** 2 @ self.weight
        moving = self.changes(moves) ** 2 @ self.move_penalty
        return float((tracking + moving + self.excess(point) ** 2 @ self.limit_penalty).sum())

    def feasible(self, moves: Floats) -> Floats:
        """Moves (…, n_steps, n_controls), each cut to what the one before allows."""
        moves = moves.clip(*self.bounds)
        moves[..., 0, :] = np.clip(moves[..., 0, :], *self.first_bounds)
        if np.isfinite(self.max_move).any():
            for step in range(1, self.steps):
                before, own = moves[..., step - 1, :], moves[..., step, :]
                np.minimum(np.maximum(own, before - self.max_move), before + self.max_move, out=own)
        return moves


def count_steps(options: ControlOptions, committee: Committee) -> int:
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
    return steps


def _check_options(options: ControlOptions, roles: Roles) -> None:
    for option in ("setpoint", "weight", "output_limits", "limit_penalty"):
        check_names(option, getattr(options, option), roles.targets, "targets")
    for option in ("bounds", "max_move", "move_penalty", "warm_start"):
        check_names(option, getattr(options, option), roles.controls, "controls")
    if not options.setpoint and not options.output_limits:
        raise InvalidOption("give a `setpoint` or `output_limits` for at least one target")
    for option, needs in (("weight", "setpoint"), ("limit_penalty", "output_limits")):
        for name in getattr(options, option):
            if name not in getattr(options, needs):
                raise InvalidOption(f"{option}: {name!r} has no `{needs}` for it to apply to")


def pose(
    options: ControlOptions, committee: Committee, steps: int, last: Floats, scale: Floats
) -> Problem:
    """`scale` holds every column's standard deviation in training."""
    targets, controls = committee.roles.targets, committee.roles.controls
    variance, move_scale = scale[: len(targets)] ** 2, scale[-len(controls) :]
    weight = _by_column(
        options.weight, targets, np.isin(targets, list(options.setpoint)).astype(float)
    )
    limited = np.isin(targets, list(options.output_limits))
    cost_scale = float(weight @ variance or limited @ variance or 1)
    setpoint = np.zeros((steps, len(targets)))
    for column, name in enumerate(targets):
        setpoint[:, column] = options.setpoint.get(name, 0)
    unlimited = np.full((2, len(targets)), [[-np.inf], [np.inf]])
    limits = _ends(options, "output_limits", targets, unlimited)
    return Problem(
        setpoint=setpoint,
        weight=weight,
        limits=np.repeat(limits[:, None], steps, axis=1),
        limit_penalty=_by_column(
            options.limit_penalty, targets, limited * LIMIT_PENALTY * cost_scale / variance
        ),
        bounds=_ends(
            options, "bounds", controls, committee.history_spec.ranges[0][:, -len(controls) :]
        ),
        last=last,
        max_move=_by_column(options.max_move, controls, np.full(len(controls), np.inf)),
        move_penalty=_by_column(
            options.move_penalty, controls, MOVE_PENALTY * cost_scale / move_scale**2
        ),
        move_scale=move_scale,
        cost_scale=cost_scale,
    )


def _ends(options: ControlOptions, option: str, names: tuple[str, ...], defaults: Floats) -> Floats:
    """The lower and upper ends (2, n_names) that `option` gives. Refuses a pair that crosses."""
    given = np.array([getattr(options, option).get(name, (None, None)) for name in names], float).T
    ends = np.where(np.isnan(given), defaults, given)
    for name, low, high in zip(names, *ends, strict=True):
        if low > high:
            raise InvalidOption(
                f"{option}: the lower end of {name!r}, {low:g}, is above the upper, {high:g}"
            )
    return ends


def _by_column(given: Mapping[str, float], names: tuple[str, ...], defaults: Floats) -> Floats:
    return np.array([given.get(name, own) for name, own in zip(names, defaults, strict=True)])
