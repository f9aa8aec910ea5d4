"""From moves to the targets over the horizon, and the derivative of that."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.basics.records import LARGEST_VALUE
from quorumcast.committee.members.protocol import Cells
from quorumcast.committee.members.state_space.dynamics import Dynamics
from quorumcast.committee.members.state_space.members import CellReads
from quorumcast.control.plant.equilibrium import Equilibrium
from quorumcast.control.plant.plant import Plant

ARRIVED = 0.02  # A response's dead time is over when it rises by this share of its steepest rise.
MAX_RESPONSE = 1e100  # An unstable response is cut off here, so that its square stays finite.


def step_responses(plant: Plant, point: Equilibrium, steps: int) -> Floats:
    """Return the responses (n_steps, n_targets, n_controls) to unit steps at an equilibrium.

    Each control steps in the row before the first.
    """
    linear = plant.dynamics.tangent(point.slopes)
    arrived = np.arange(1, steps + 1)[:, None, None] >= linear.taps[:, 1]
    with np.errstate(over="ignore", invalid="ignore"):
        trail = linear.run(np.zeros(linear.states), arrived * plant.sums.T)
    return np.nan_to_num(
        trail[..., linear.states :][..., : len(plant.noise)].mT,
        posinf=MAX_RESPONSE,
        neginf=-MAX_RESPONSE,
    )


def dead_time(response: Floats) -> int:
    """Count the first rows of a step response that show nothing."""
    rises = np.abs(np.diff(response, prepend=0))
    return int((rises > ARRIVED * rises.max()).argmax())


def free_responses(linear: Dynamics, steps: int) -> Floats:
    """Return the response (n_steps, n_outputs, n_states) of a linear map to each first state.

    The map must have no bias.
    """
    taps = np.zeros((steps, 1, len(linear.taps)))
    return linear.run(np.eye(linear.states), taps)[..., linear.states :].mT


@dataclass(frozen=True, eq=False)
class HorizonMap:
    """A plant's map over the steps of a plan. The first move lies in the row before them.

    controls: the columns of the controls
    targets: the number of targets
    memory: a cache of what the solver has worked out for a linear map
    """

    dynamics: Dynamics
    controls: Ints
    targets: int
    steps: int
    memory: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def kept(
        cls, known: dict[int, Self], dynamics: Dynamics, controls: Ints, targets: int, steps: int
    ) -> Self:
        """Return the map of this length from the cache `known`, which keeps only the newest."""
        if (horizon := known.get(steps)) is None:
            known.clear()
            horizon = known[steps] = cls(dynamics, controls, targets, steps)
        return horizon

    @cached_property
    def wiring(self) -> tuple[Bools, Ints]:
        """Which taps (n_steps, n_taps) are moves, and their places among the flat moves."""
        columns, lags = self.dynamics.taps.T
        rows = np.arange(1, self.steps + 1)[:, None] - lags
        moved = (rows >= 0) & (columns >= self.controls[0])
        return moved, (rows * len(self.controls) + columns - self.controls[0]) * moved

    @cached_property
    def _reads(self) -> CellReads:
        return CellReads.of(self.dynamics, self.steps, Cells(self.controls, -1, self.steps))

    def by_moves(self, slopes: Floats) -> Floats:
        """Chain the map's `slopes` at each step into the targets' derivatives by the moves.

        The result is (n_steps, …, n_targets, n_steps × n_controls).
        """
        return self._reads.derivatives(self.dynamics, slopes)[..., : self.targets, :]

    @cached_property
    def linear(self) -> tuple[Floats, Floats, Floats, Floats]:
        """What the state, a pulse in each tap, the bias and the moves do to a linear map."""
        dynamics, size = self.dynamics, self.dynamics.states
        own, count = slice(size, size + self.targets), len(dynamics.taps)
        bare = dynamics.tangent(dynamics.linear)
        pulses = np.eye(self.steps, 1)[:, :, None] * np.eye(count)
        return (
            free_responses(bare, self.steps)[:, : self.targets],
            bare.run(np.zeros(size), pulses)[..., own].T.copy(),
            dynamics.run(np.zeros(size), np.zeros((self.steps, count)))[:, own],
            self.by_moves(np.broadcast_to(dynamics.linear, (self.steps, *dynamics.linear.shape))),
        )


@dataclass(frozen=True)
class Predictor:
    """The forecast of the targets as a function of the moves, from one `state`.

    taps: (n_steps, n_taps), what the map reads while the `last` controls are held
    """

    horizon: HorizonMap
    state: Floats
    taps: Floats
    last: Floats

    @property
    def is_linear(self) -> bool:
        """Whether the forecast is linear in the moves."""
        return not self.horizon.dynamics.layers

    def run(self, moves: Floats) -> tuple[Floats, Floats]:
        """Forecast the targets (n_steps, …, n_targets) under `moves` (…, n_steps, n_controls).

        Also returns the trail of states and outputs, which `slopes` needs.
        """
        horizon, size = self.horizon, self.horizon.dynamics.states
        if self.is_linear:
            change = (moves - self.last).reshape(*moves.shape[:-2], 1, -1)
            point = np.moveaxis(self._held + np.matvec(horizon.linear[3], change), -2, 0)
            return point, point
        trail = horizon.dynamics.run(self.state, self._taps(moves))
        return trail[..., size : size + horizon.targets], trail

    def run_once(self, moves: Floats) -> Floats:
        """Forecast the targets (n_steps, n_targets) under one plan. A divergent run is cut off."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.fmin(np.fmax(self.run(moves)[0], -LARGEST_VALUE), LARGEST_VALUE)

    def slopes(self, moves: Floats, trail: Floats) -> Floats:
        """Return the targets' derivatives by the moves, along the run that gave `trail`.

        The result is (n_steps, n_targets, n_steps × n_controls).
        """
        if self.is_linear:
            return self.horizon.linear[3]
        dynamics = self.horizon.dynamics
        return self.horizon.by_moves(dynamics.slopes_along(self.state, self._taps(moves), trail))

    def _taps(self, moves: Floats) -> Floats:
        moved, places = self.horizon.wiring
        taps = np.where(moved, moves.reshape(*moves.shape[:-2], -1).take(places, -1), self.taps)
        return taps.swapaxes(0, -2)

    @cached_property
    def _held(self) -> Floats:
        by_state, pulses, point, _ = self.horizon.linear
        point = point + by_state @ self.state
        for column, own in zip(point.T, pulses, strict=True):
            for pulse, tap in zip(own, self.taps.T, strict=True):
                column += np.convolve(pulse, tap)[: len(tap)]
        return point
