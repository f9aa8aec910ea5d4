"""A state-space member: linear, or a network with a learned state."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.basics.records import Roles
from quorumcast.basics.stored import Section, Tree, require
from quorumcast.committee.batch import Aligned
from quorumcast.committee.members.protocol import Cells
from quorumcast.committee.members.state_space.dynamics import Dynamics
from quorumcast.committee.members.state_space.kalman import Belief, Filter

MAX_SETTLING_ROWS = 8  # A history needs at most this many rows beyond the dead time.


@dataclass(frozen=True, kw_only=True)
class StateSpaceMembers:
    """One series' state-space member, as `Members` describes it. It is its replicas' mean.

    filter: has an axis of replicas. Of its states, `plant_states` come before those of the noise.
    span: the rows of history that the filter reads
    centre, scale: (n_columns,), the means and standard deviations in training
    rivals: the plant's part of each fold's model, for a controller to be tried on
    integrating: the targets that integrate
    sample_every: the rows between two readings of each output and input; empty if all are 1
    """

    TAG: ClassVar[str] = "state_space"

    names: tuple[str, ...]
    filter: Filter
    plant_states: int
    span: int
    centre: Floats
    scale: Floats
    rivals: Dynamics | None = None
    integrating: tuple[int, ...] = ()
    sample_every: tuple[int, ...] = ()

    kind = "state_space"
    recursive = False

    @property
    def depth(self) -> int:
        dynamics = self.filter.dynamics
        return dynamics.depth + min(max(dynamics.states, 2), MAX_SETTLING_ROWS)

    def only(self, members: Ints) -> "StateSpaceMembers":
        return self

    def take(self, series: Ints) -> "StateSpaceMembers":
        return self

    def forecast(self, rows: Aligned, origins: Ints, steps: int) -> Floats:
        count, length, columns = rows.values.shape
        values, dynamics = rows.values.reshape(-1, columns), self._by_origin.dynamics
        first = np.arange(0, count * length, length)[:, None]
        starts = np.broadcast_to(first + rows.starts[:, None], origins.shape).ravel()
        ahead = first + np.minimum(origins + np.arange(steps)[:, None, None], length - 1)
        state = self.states(values, (first + origins).ravel(), starts)
        trail = dynamics.run(state, dynamics.read(values, ahead.reshape(steps, 1, -1)))
        outputs = trail[..., dynamics.states :].reshape(steps, len(state), *origins.shape, -1)
        return outputs.transpose(2, 1, 3, 0, 4)[:, None]

    def states(self, values: Floats, origins: Ints, starts: Ints | int = 0) -> Floats:
        """Estimate the states (n_replicas, n_origins, n_states) from the rows since `starts`."""
        own, dynamics = self._by_origin, self.filter.dynamics
        lengths = np.maximum(np.minimum(origins - starts, self.span) - dynamics.depth, 1)
        rows = np.maximum(origins + np.arange(-lengths.max(), 0)[:, None, None], 0)
        taps, measured = dynamics.read(values, rows), values[rows, : dynamics.outputs]
        belief = own.begin(taps[0], measured[0])
        for at, until in pairwise([*np.unique(len(rows) - lengths).tolist(), len(rows)]):
            if at:  # shorter histories begin here
                fresh, late = own.begin(taps[at], measured[at]), lengths == len(rows) - at
                belief = Belief(
                    np.where(late[:, None], fresh.state, belief.state),
                    np.where(late[:, None, None], fresh.covariance, belief.covariance),
                )
            belief = own.follow(belief, taps[at:until], measured[at:until])[0]
        return belief.state

    @cached_property
    def _by_origin(self) -> Filter:
        return self.filter.each(lambda array: array[:, None])

    def respond(self, values: Floats, origin: int) -> "StateSpaceRun":
        dynamics = self.filter.dynamics
        state = self.states(values, np.array([origin]))[:, 0]
        taps = dynamics.read(values, np.arange(origin, len(values))[:, None])
        return StateSpaceRun(dynamics, state, taps, dynamics.run(state, taps))

    def settings(self, member: int, roles: Roles, in_full: bool) -> dict[str, Any]:
        dynamics = self.filter.dynamics
        return {
            "replicas": len(dynamics.bias),
            "states": self.plant_states,
            "noise_states": dynamics.states - self.plant_states,
            "units": dynamics.exit.shape[-1],
        }

    def to_stored(self) -> Tree:
        return {
            "names": self.names,
            "filter": self.filter.to_stored(),
            "plant_states": self.plant_states,
            "span": self.span,
            "centre": self.centre,
            "scale": self.scale,
            "rivals": self.rivals and self.rivals.to_stored(),
            "integrating": self.integrating,
            "sample_every": self.sample_every,
        }

    @classmethod
    def from_stored(cls, stored: Section, n_series: int, roles: Roles) -> Self:
        sizes, rivals = (len(roles.forecast), len(roles.columns)), stored.optional("rivals")
        members = cls(
            names=stored.value("names", tuple[str]),
            filter=Filter.from_stored(stored.section("filter"), *sizes),
            plant_states=stored.count("plant_states"),
            span=stored.count("span", least=1),
            centre=stored.finite("centre", sizes[1]),
            scale=stored.finite("scale", sizes[1], least=math.ulp(0)),
            rivals=Dynamics.from_stored(rivals, *sizes) if rivals else None,
            integrating=stored.counts("integrating", most=len(roles.targets) - 1),
            sample_every=stored.counts("sample_every", least=1),
        )
        fitting = members.plant_states <= members.filter.dynamics.states
        require(fitting and members.depth <= members.span, "a member does not fit its map")
        require(
            not members.rivals or members.rivals.states == members.plant_states,
            "a rival does not fit",
        )
        read = len(roles.columns) - len(roles.controls)
        require(len(members.sample_every) in (0, read), "not every reading has a sample period")
        return members


@dataclass(frozen=True)
class StateSpaceRun:
    """One free run of the replicas, from `state` under `taps`, as `Run` describes it."""

    dynamics: Dynamics
    state: Floats
    taps: Floats
    trail: Floats

    @property
    def outputs(self) -> Floats:
        return self.trail[..., self.dynamics.states :].swapaxes(0, 1)[None]

    def add_jacobian(self, total: Floats, weights: Floats, cells: Cells) -> None:
        replicas = len(self.state)
        for replica, own in enumerate(self.dynamics.apart()):
            slopes = own.slopes_along(self.state[replica], self.taps[:, 0], self.trail[:, replica])
            with np.errstate(over="ignore", invalid="ignore"):  # callers deal with divergence
                each = by_cells(own, slopes, cells)[:, : total.shape[1]]
                total += (each * weights[0, :, :, None] / replicas).reshape(total.shape)


class CellReads(NamedTuple):
    """The places at which a run reads some `Cells`: the step, the tap and the cell of each."""

    steps: Ints
    taps: Ints
    cells: Ints
    n_cells: int

    @classmethod
    def of(cls, dynamics: Dynamics, steps: int, cells: Cells) -> "CellReads":
        """Find the places for a run of so many steps."""
        columns, lags = dynamics.taps.T
        rows = np.arange(steps)[:, None] - lags - cells.first
        inside = (rows >= 0) & (rows < cells.rows)
        step, tap, place = np.nonzero(inside[:, :, None] & (columns[:, None] == cells.columns))
        width = len(cells.columns)
        return cls(step, tap, rows[step, tap] * width + place, cells.rows * width)

    def derivatives(self, dynamics: Dynamics, slopes: Floats) -> Floats:
        """Return the derivatives (n_steps, …, n_outputs, n_cells) along a run's `slopes`."""
        direct = np.zeros((*slopes.shape[:-1], self.n_cells))
        direct[self.steps, ..., self.cells] = slopes[self.steps, ..., dynamics.states + self.taps]
        return dynamics.carry(slopes, direct)


def by_cells(dynamics: Dynamics, slopes: Floats, cells: Cells) -> Floats:
    """Return one map's derivatives (n_steps, n_outputs, n_cells) along a run's `slopes`."""
    return CellReads.of(dynamics, len(slopes), cells).derivatives(dynamics, slopes)
