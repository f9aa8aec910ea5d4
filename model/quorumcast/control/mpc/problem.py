"""The control problem as arrays. For moves u and their forecast y,

    cost = Σ weight · (y − setpoint)² + Σ move_penalty · (Δu)² + Σ limit_penalty · excess²
           + Σ control_weight · (u − control_target)² + Σ price · u,

where the excess is how far y lies outside its soft limits. Bounds, rate limits and levels are
hard. Where a bound and a rate limit conflict, the bound wins.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Bools, Floats
from quorumcast.control.mpc.weights import CostWeights


@dataclass(frozen=True, kw_only=True)
class ControlProblem:
    """The cost that the solver minimises, and the constraints on the moves.

    setpoint: (n_steps, n_targets). limits: (2, n_steps, n_targets), infinite where open.
    limit_penalty: (n_targets,), zero for a target without limits
    bounds: (2, n_steps, n_controls). price: (n_steps, n_controls).
    last, max_move, control_target: (n_controls,), where `last` was applied one step ago
    levels: by the number of each control that has any, its only values in ascending order
    fail_safe: (n_controls,), NaN where the value is left to `fail_safe.py`
    move_scale: (n_controls,), the controls' standard deviations
    cost_scale: the cost of missing every setpoint by one standard deviation for one step
    """

    weights: CostWeights
    setpoint: Floats
    limits: Floats
    limit_penalty: Floats
    bounds: Floats
    price: Floats
    last: Floats
    max_move: Floats
    control_target: Floats
    levels: dict[int, Floats]
    fail_safe: Floats
    move_scale: Floats
    cost_scale: float

    @property
    def steps(self) -> int:
        """The number of steps in the horizon."""
        return len(self.setpoint)

    @property
    def watched(self) -> Bools:
        """Which targets are tracked or limited, so that the controller needs their sensors."""
        return np.asarray(self.weights.weight + self.limit_penalty > 0)

    @cached_property
    def is_rated(self) -> bool:
        """Whether any control has a rate limit."""
        return bool(np.isfinite(self.max_move).any())

    @cached_property
    def free_bounds(self) -> Floats:
        """Bounds (2, n_knots, n_controls) on the free moves that keep all moves within theirs.

        They also leave time to reach later bounds within the rate limits.
        """
        weights, (low, high) = self.weights, self.bounds
        ends = self.bounds[:, weights.free]
        if (self.bounds != self.bounds[:, :1]).any():
            own, edges = ends.copy(), [-1, *weights.knots, self.steps]
            for knot in range(len(weights.knots)):
                between = slice(edges[knot] + 1, edges[knot + 2])
                ends[0, knot] = np.minimum(low[between].max(axis=0), own[1, knot])
                ends[1, knot] = np.maximum(high[between].min(axis=0), ends[0, knot])
            for knot in range(len(weights.knots) - 1, 0, -1) if self.is_rated else ():
                reach = np.outer([-1, 1], self.max_move * weights.intervals[knot])
                ends[:, knot - 1] = (ends[:, knot] + reach).clip(*ends[:, knot - 1])
        if self.is_rated:
            ends[:, 0] = (self.last + np.outer([-1, 1], self.max_move)).clip(*ends[:, 0])
        return ends

    def with_fail_safe(self, controls: Floats) -> Floats:
        """Return `controls` (…, n_controls) with each given `fail_safe` value in its place."""
        return np.where(np.isnan(self.fail_safe), controls, self.fail_safe)

    def within(self, bands: Floats) -> "ControlProblem":
        """Narrow the bounds to `bands` (2, n_controls), as soon as the rate limits allow."""
        reach = self.max_move * np.arange(1, self.steps + 1)[:, None]
        ends = np.minimum(bands[0], self.last + reach), np.maximum(bands[1], self.last - reach)
        return replace(self, bounds=np.clip(ends, *self.bounds))

    def tightened(self, margins: Floats) -> "ControlProblem":
        """Narrow the limits, so that the forecast plus both `margins` keeps the present ones.

        Where there is no room for that, the forecast is centred between them.
        """
        limits = self.limits - margins
        crossed = limits[0] > limits[1]
        limits[:, crossed] = limits[:, crossed].mean(axis=0)
        return replace(self, limits=limits)

    def changes(self, moves: Floats) -> Floats:
        """Return each of the moves (…, n_steps, n_controls) less the one before."""
        changes = moves.copy()
        changes[..., 0, :] -= self.last
        changes[..., 1:, :] -= moves[..., :-1, :]
        return changes

    def excess(self, point: Floats) -> Floats:
        """Return how far a forecast lies above its upper limits, or below its lower ones."""
        return np.asarray(point - np.minimum(np.maximum(point, self.limits[0]), self.limits[1]))

    def distance(self, point: Floats, other: Floats) -> float:
        """Return the most that it could cost to miss one forecast by its distance from another."""
        squares = np.add.reduce((point - other) ** 2)
        return float(squares @ (self.weights.weight + self.limit_penalty))

    def cost(self, moves: Floats, point: Floats) -> Floats:
        """Return the cost of moves (…, n_steps, n_controls) with their forecast `point`."""
        weights = self.weights
        total = (point - self.setpoint) ** 2 @ weights.weight
        total += self.changes(moves) ** 2 @ weights.move_penalty
        if np.count_nonzero(weights.control_weight):
            total += (moves - self.control_target) ** 2 @ weights.control_weight
        if np.count_nonzero(self.limit_penalty):
            total += self.excess(point) ** 2 @ self.limit_penalty
        if np.count_nonzero(self.price):
            total += np.vecdot(moves, self.price)
        return np.asarray(np.add.reduce(total, -1))

    def gradient(self, moves: Floats, point: Floats, slopes: Floats) -> Floats:
        """Return half the cost's gradient (…, n_knots × n_controls) by the free moves.

        The soft limits are left out, as the solver treats them as constraints.

        slopes: (…, n_steps, n_targets, n_steps × n_controls), the forecast's by the moves
        """
        weights, moving = self.weights, self.changes(moves) * self.weights.move_penalty
        own = moving + (moves - self.control_target) * weights.control_weight + self.price / 2
        own[..., :-1, :] -= moving[..., 1:, :]
        misses = ((point - self.setpoint) * weights.weight).reshape(*moves.shape[:-2], -1)
        by_moves = np.vecmat(misses, slopes.reshape(*slopes.shape[:-3], -1, slopes.shape[-1]))
        return weights.by_free_moves(by_moves + own.reshape(by_moves.shape))

    def feasible(self, moves: Floats) -> Floats:
        """Cut moves (…, n_steps, n_controls) to their bounds and rate limits."""
        weights, (low, high) = self.weights, self.free_bounds
        free = np.minimum(np.maximum(moves[..., weights.free, :], low), high)
        for knot in range(1, len(low)) if self.is_rated else ():
            before, reach = free[..., knot - 1, :], self.max_move * weights.intervals[knot]
            rated = np.minimum(np.maximum(free[..., knot, :], before - reach), before + reach)
            free[..., knot, :] = np.minimum(np.maximum(rated, low[knot]), high[knot])
        if len(low) == self.steps:
            return np.asarray(free)
        # Measured from the first, so that a control which is held stays exactly where it is.
        moves = free[..., :1, :] + weights.interpolation @ (free - free[..., :1, :])
        return np.asarray(np.minimum(np.maximum(moves, self.bounds[0]), self.bounds[1]))
