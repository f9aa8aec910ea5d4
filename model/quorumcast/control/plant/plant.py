"""A committee as its controller sees it: one small map, with what an observer needs of it."""

import hashlib
import weakref
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.records import Roles
from quorumcast.committee.committee import Committee
from quorumcast.committee.members.state_space.dynamics import Dynamics, side_by_side
from quorumcast.committee.members.state_space.kalman import Filter
from quorumcast.committee.members.state_space.members import StateSpaceMembers
from quorumcast.control.plant.equilibrium import Equilibrium, Statics
from quorumcast.control.plant.replicas import Replicas, replicas_of
from quorumcast.control.plant.state_space import check_size, whole
from quorumcast.errors import Unsupported

MAX_STATES = 500  # The observer's work on each row grows with their cube.
# The operating points hold all drivers so many standard deviations from their means.
POINTS = {"low": -1.0, "middle": 0.0, "high": 1.0}
LEAST_NOISE = 1e-3  # No sensor has less noise than this share of its column's deviation.
LAG_GUESS_SD = 0.3  # A lag may differ from a history's first row by so many deviations.


@dataclass(frozen=True, kw_only=True, eq=False)
class Plant:
    """A committee with controls, as one map with its noise and its operating points.

    filter: of the plant without the targets' own noise states. Its only noise is that of the
        sensors, and what drives the past inputs.
    state_scale: the usual spread of each state. ranges: (2, n_columns), of the training rows.
    memory: what has been worked out for this plant lately, such as tunings
    horizons: the same for the committee's own free run, by the number of steps
    reports: its readiness, once that has been worked out for a model that stores none
    """

    roles: Roles
    groups: list[Replicas]
    filter: Filter
    state_scale: Floats
    ranges: Floats
    memory: dict[Any, Any] = field(default_factory=dict)
    horizons: dict[int, Any] = field(default_factory=dict)
    reports: list[dict[str, Any] | None] = field(default_factory=list)

    @property
    def dynamics(self) -> Dynamics:
        """The plant's map, without the states of the targets' noise."""
        return self.filter.dynamics

    @property
    def scale(self) -> Floats:
        """Each column's standard deviation in the log."""
        return self.groups[0].scale

    @cached_property
    def controls(self) -> Ints:
        """The columns of the controls."""
        return np.arange(len(self.scale))[-len(self.roles.controls) :]

    @cached_property
    def noise(self) -> Floats:
        """The standard deviation of each target's sensor."""
        return np.sqrt(
            self.filter.noise.diagonal()[self.dynamics.states :][: len(self.roles.targets)]
        )

    @cached_property
    def whole(self) -> Dynamics:
        """The committee's own map, with the states of its noise."""
        return whole(self.groups)

    @cached_property
    def periods(self) -> tuple[int, ...]:
        """The rows between two samples of each output, and then of each input."""
        group, count = self.groups[0].group, len(self.scale) - len(self.controls)
        return (isinstance(group, StateSpaceMembers) and group.sample_every) or (1,) * count

    @cached_property
    def longest_period(self) -> int:
        """The period of the slowest target."""
        return max(self.periods[: len(self.noise)])

    @cached_property
    def noise_per_row(self) -> Floats:
        """The noise of a sensor that reads every row and tells as much as each target's."""
        return np.asarray(self.noise * np.sqrt(self.periods[: len(self.noise)]))

    @cached_property
    def fingerprint(self) -> bytes:
        """Eight bytes that tell this plant from any other, wherever its model is loaded."""
        stored = [own for group in self.groups for own in (group.centre, group.scale)]
        for group in self.groups:
            if isinstance(group.group, StateSpaceMembers):
                stored.append(group.dynamics.linear)
            else:
                stored.append(group.group.weights)
        content = b"".join(np.ascontiguousarray(own, "<f8").tobytes() for own in stored)
        return hashlib.blake2b(content, digest_size=8).digest()

    @property
    def integrating(self) -> list[int]:
        """The targets that integrate."""
        group = self.groups[0].group
        return list(group.integrating) if isinstance(group, StateSpaceMembers) else []

    @cached_property
    def statics(self) -> Statics:
        """The solver for the plant's equilibria."""
        return Statics(self.dynamics, self.scale, self.state_scale)

    @cached_property
    def points(self) -> list[Equilibrium]:
        """The operating points, from the middle one on. A linear plant needs no other."""
        levels = operating_levels(self.groups[0], self.ranges)[[1, 0, 2]]
        return [self.rest_near(own) for own in levels[: 3 if self.dynamics.layers else 1]]

    def rest_near(self, levels: Floats) -> Equilibrium:
        """Find the equilibrium at these drivers, or the nearest that the log allows."""
        return rest_in_range(self, self.statics, self.filter.near(levels), levels)

    @cached_property
    def sums(self) -> Floats:
        """A mask (n_taps, n_controls) that is one where a tap reads a control."""
        return np.asarray((self.dynamics.taps[:, :1] == self.controls).astype(np.float64))


def operating_levels(group: Replicas, ranges: Floats) -> Floats:
    """Return the columns' values (n_points, n_columns) at each operating point.

    The outputs are at their means.
    """
    driver = np.arange(len(group.scale)) >= group.dynamics.outputs
    return np.clip(group.centre + np.outer(list(POINTS.values()), driver * group.scale), *ranges)


def rest_in_range(plant: Plant, statics: Statics, state: Floats, levels: Floats) -> Equilibrium:
    """Find the equilibrium at these drivers, if it lies within the log's range.

    Otherwise the controls may move too, and the equilibrium nearest to `state` is taken.
    """
    rest = statics.rest(statics.settled(state, levels), levels)
    inside = (rest.levels >= plant.ranges[0]) & (rest.levels <= plant.ranges[1])
    if rest.found and inside[: len(plant.roles.targets)].all():
        return rest
    return statics.rest(state, levels, free=len(plant.controls))


_PLANTS: dict[int, Plant] = {}


def plant_of(committee: Committee, purpose: str) -> Plant:
    """Return the committee as a plant, which is built once and then cached.

    purpose: a verb such as "control", for the message if the model is refused
    """
    if not committee.roles.controls:
        raise Unsupported("the model has nothing to move: train it with `controls`")
    if (plant := _PLANTS.get(id(committee))) is None:
        groups = replicas_of(committee, purpose)
        group = groups[0].group
        own, scale = (
            _of_states(groups[0], group, len(committee.roles.targets))
            if isinstance(group, StateSpaceMembers)
            else _of_lags(groups, committee, purpose)
        )
        ranges = committee.history_spec.ranges[0]
        plant = Plant(
            roles=committee.roles, groups=groups, filter=own, state_scale=scale, ranges=ranges
        )
        _PLANTS[id(committee)] = plant
        weakref.finalize(committee, _PLANTS.pop, id(committee), None)
    return plant


def _of_states(group: Replicas, members: StateSpaceMembers, targets: int) -> tuple[Filter, Floats]:
    from scipy.linalg import block_diag

    own, size, states = members.filter, members.plant_states, group.dynamics.states
    dynamics = side_by_side(group.plant.apart(), group.mixes())
    variances = own.noise.diagonal(axis1=1, axis2=2)[:, states:]
    # The effect of one standard deviation of each past input's noise, which all replicas share.
    effects = own.noise[:, :, states + targets :] / np.sqrt(variances[:, None, targets:])
    effects = np.vstack([*effects[:, :size], effects[:, states:].mean(axis=0)])
    sensors = np.where(np.arange(dynamics.outputs) < targets, variances.mean(axis=0), 0)
    joined = Filter(
        dynamics=dynamics,
        noise=_with_sensors(effects, sensors, group.scale),
        guess=np.vstack(list(own.guess[:, :size])),
        guess_covariance=block_diag(*own.guess_covariance[:, :size, :size]),
    )
    return joined, np.ones(dynamics.states)


def _of_lags(groups: list[Replicas], committee: Committee, purpose: str) -> tuple[Filter, Floats]:
    """All networks read the same lags, into which their weighted mean is fed back."""
    outputs, targets, scale = groups[0].dynamics.outputs, groups[0].shares.shape[1], groups[0].scale
    depth = max(group.dynamics.states for group in groups) // outputs
    size, columns = outputs * depth, np.arange(outputs).repeat(depth)
    check_size(size, MAX_STATES, purpose)
    joined = whole(groups)
    kept = np.array([entry for group in groups for _ in group.shares for entry in group.entries])
    into = np.eye(size + len(joined.taps))[
        np.append(kept @ [depth, 1], size + np.arange(len(joined.taps)))
    ]
    newest = np.vstack([np.eye(size)[:, ::depth], np.eye(outputs)])
    shift = np.eye(size + outputs, into.shape[1], k=-1) * (1 - newest.sum(axis=1, keepdims=True))
    pooled = joined.rewired(joined.taps, into, np.pad(newest, ((0, 0), (joined.states, 0))))
    same = np.eye(outputs)[columns]
    sensors = np.pad(
        committee.diagnostics.error[0, 0] * scale[:targets] ** 2, (0, outputs - targets)
    )
    own = Filter(
        dynamics=replace(pooled, linear=pooled.linear + shift),
        noise=_with_sensors((newest * scale[:outputs])[:, targets:], np.nan_to_num(sensors), scale),
        guess=np.pad(same, ((0, 0), (len(joined.taps), 1))),
        guess_covariance=np.diag(LAG_GUESS_SD * scale[columns]) ** 2,
    )
    return own, scale[columns]


def _with_sensors(effects: Floats, variances: Floats, scale: Floats) -> Floats:
    sensors = np.maximum(variances, (LEAST_NOISE * scale[: len(variances)]) ** 2)
    return np.asarray(
        effects @ effects.T + np.diag(np.pad(sensors, (len(effects) - len(sensors), 0)))
    )
