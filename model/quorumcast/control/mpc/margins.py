"""The loop's frequency response at one operating point, while no limit is reached.

There the controller is linear. Its move follows from the observer's state and the earlier moves,
D(z)·u = −N(z)·e, where e are the observer's innovations. Something added to the controls that the
observer does not know of gives e = S(z)·G(z)·v, so the loop returns it as −T·v, with

    T = D⁻¹·N·S·G.

A plant with g times the gain is at the edge of stability where a locus of T meets 1 / (1 − g).
The loci are T's eigenvalues, for all controls at once, and its diagonal, for one at a time.

A loop through a slow analyser is not time-invariant. It is taken as one that reads every row, with
as much information, and as late as the oldest sample that the real loop ever acts on.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from quorumcast.basics.arrays import TINY, Floats
from quorumcast.committee.members.protocol import Cells
from quorumcast.committee.members.state_space.dynamics import Dynamics
from quorumcast.committee.members.state_space.members import by_cells
from quorumcast.control.monitor.observer import Observer, steady_gains
from quorumcast.control.mpc.prediction import free_responses
from quorumcast.control.mpc.weights import CostWeights
from quorumcast.control.plant.equilibrium import Equilibrium
from quorumcast.control.plant.plant import Plant

Complex = NDArray[np.complex128]

RADIUS = 1 + 1e-5  # z runs on a circle of this radius, so that integrators lie inside it.
# So many frequencies are spaced by ratio, and so many more evenly for each row of dead time.
LOW_FREQUENCIES, TURN_POINTS = 120, 6
WIDEST = 100.0  # A gain margin is not told beyond this factor.
LOWEST_FREQUENCY = 1e-6  # In radians a row. It lies well below any loop's bandwidth.
PLANT_LAG_ROWS = 3  # The even frequencies allow for the plant's own lag as so much more dead time.
RIDGE = 1e-13  # This keeps the scaled Hessian invertible when a move has no effect and no penalty.


class StabilityMargins(NamedTuple):
    """How far the plant may differ from its model before the loop is unstable.

    gain: the least and greatest factor on the plant's gain between which the loop is stable
    phase: in degrees. delay: the further rows of dead time that the loop can bear.
    """

    gain: tuple[float, float]
    phase: float
    delay: float
    peak_sensitivity: float


class FrequencyResponse(NamedTuple):
    """The closed loop's frequency response, for each of several observers.

    loci: (n_observers, n_frequencies, n_loci), those of T
    by_noise: (n_observers, n_frequencies, n_controls, n_targets), from the sensors' noise to the
        controls
    """

    stable: bool
    loci: Complex
    by_noise: Complex


@dataclass(frozen=True)
class LinearLoop:
    """The linear loop at one operating point, for `observers` that differ only in their noise."""

    plant: Plant
    point: Equilibrium
    observers: Sequence[Observer]
    steps: int

    @cached_property
    def frequencies(self) -> Floats:
        """The frequencies at which the response is worked out, in radians a row."""
        delay = self.plant.dynamics.depth + self.plant.longest_period
        even = np.linspace(0, np.pi, TURN_POINTS * (delay + PLANT_LAG_ROWS))
        return np.unique(np.append(np.geomspace(LOWEST_FREQUENCY, np.pi, LOW_FREQUENCIES), even))

    @cached_property
    def _linear(self) -> Dynamics:
        """The observers' map at the point."""
        return self.observers[0].tangent_at(self.point.state, self.point.levels)

    @cached_property
    def _prediction(self) -> tuple[Floats, Floats, Floats]:
        """The targets' derivatives over the horizon.

        They are by the state, by the earlier moves from the last back, and by the moves to come.
        """
        linear, targets, count = self._linear, len(self.plant.noise), len(self.plant.controls)
        earlier = max(linear.depth - 1, 1)
        slopes = np.broadcast_to(linear.linear, (self.steps, *linear.linear.shape))
        cells = Cells(self.plant.controls, -1 - earlier, earlier + self.steps)
        moves = by_cells(linear, slopes, cells)[:, :targets].reshape(-1, cells.rows, count)
        by_state = free_responses(linear, self.steps)[:, :targets].reshape(len(moves), -1)
        return by_state, moves[:, earlier - 1 :: -1], moves[:, earlier:]

    @cached_property
    def _gains(self) -> Floats:
        """Each observer's lasting gain (n_observers, n_states, n_outputs)."""
        return steady_gains(self._linear, np.array([own.noise_per_row for own in self.observers]))

    def response(self, weights: CostWeights) -> FrequencyResponse:
        """Work out the frequency response under these weights, with each observer."""
        linear, size, plant = self._linear, self._linear.states, self.plant
        by_state, by_earlier = self._law(weights)
        z = RADIUS * np.exp(1j * self.frequencies)[:, None, None]
        (a, b), (c, d) = (np.hsplit(rows, [size]) for rows in np.vsplit(linear.linear, [size]))
        poles = z * np.eye(size) - a
        seen = np.linalg.solve(poles.mT, np.hstack([c.T, by_state.T])).mT
        outputs, moves = seen[:, : len(c)], z * seen[:, len(c) :]
        taps = z ** -linear.taps[:, 1:] * plant.sums
        delays = z[:, 0] ** -np.arange(1, by_earlier.shape[1] + 1)
        own = (
            np.eye(len(by_state)) + moves @ b @ taps + np.einsum("fl,ilj->fij", delays, by_earlier)
        )

        kept = slice(plant.dynamics.states)
        turns = np.linalg.slogdet(own)[0] * np.linalg.slogdet(poles[:, kept, kept] / z)[0]
        stable = abs(np.unwrap(np.angle(turns))[-1] - np.angle(turns[0])) < np.pi / 2
        gains = self._gains[:, None]
        by_noise = (
            np.linalg.inv(own) @ moves @ gains @ np.linalg.inv(np.eye(len(c)) + outputs @ gains)
        )
        sampling = z ** (1 - np.array(plant.periods[: len(c)]))[:, None]
        returned = by_noise @ (sampling * ((outputs @ b + d) @ taps))
        loci = returned.diagonal(axis1=2, axis2=3)
        if len(by_state) > 1:
            loci = np.concatenate([loci, _followed(np.linalg.eigvals(returned))], axis=2)
        return FrequencyResponse(
            bool(stable), loci, by_noise[..., : len(plant.noise)] * plant.noise_per_row
        )

    def _law(self, weights: CostWeights) -> tuple[Floats, Floats]:
        """Return the gains of the law u = −(by_state · x + Σ by_earlier[:, l] · u[−1 − l])."""
        by_state, by_earlier, by_moves = self._prediction
        count = by_moves.shape[2]
        by_free = weights.by_free_moves(by_moves.reshape(len(by_moves), -1))
        hessian = weights.hessian(by_free.reshape(self.steps, -1, by_free.shape[1]))
        size = np.sqrt(hessian.diagonal()) + TINY**0.5
        scaled = hessian / size / size[:, None] + RIDGE * np.eye(len(size))
        first = np.linalg.solve(scaled, np.eye(len(size), count)).T / size / size[:count, None]
        by_targets = first @ by_free.T * np.tile(weights.weight, self.steps)
        earlier = np.tensordot(by_targets, by_earlier, axes=1)
        earlier[:, 0] -= first[:, :count] * weights.move_penalty
        return by_targets @ by_state, earlier

    def root_mean_square(self, response: Complex) -> Floats:
        """Return the size of unit white noise after a `response`.

        response: (n_observers, n_frequencies, …)
        """
        return np.asarray(
            np.sqrt(np.trapezoid(np.abs(response) ** 2, self.frequencies, axis=1) / np.pi)
        )

    def margins(self, response: FrequencyResponse) -> StabilityMargins:
        """Read the stability margins off a `response`, for the first observer."""
        loci, frequencies = response.loci[0], self.frequencies[:, None] + 0 * response.loci[0].real
        peak = float(np.abs(1 - loci).max())
        if not response.stable:
            return StabilityMargins((1.0, 1.0), 0.0, 0.0, peak)
        real = np.concatenate([_crossings(loci.imag, loci.real), loci[-1].real])
        low = 1 - 1 / real.max(initial=1)
        high = 1 - 1 / real.min(initial=1 / (1 - WIDEST))
        # The open loop T / (1 − T) has a gain of one where T's real part is a half.
        turned = _crossings(loci.real - 0.5, loci.imag)
        phases = np.pi + np.angle((0.5 + 1j * turned) / (0.5 - 1j * turned))
        delays = phases / (_crossings(loci.real - 0.5, frequencies) + TINY)
        phase = np.degrees(np.minimum(phases, 2 * np.pi - phases).min(initial=np.pi))
        return StabilityMargins(
            (float(low), float(high)), float(phase), float(delays.min(initial=np.inf)), peak
        )


def _crossings(level: Floats, values: Floats) -> Floats:
    """The `values` (n_frequencies, n_loci) where `level` changes its sign."""
    at = level[:-1] * level[1:] < 0
    share = level[:-1][at] / (level[:-1][at] - level[1:][at])
    return np.asarray(values[:-1][at] + share * (values[1:][at] - values[:-1][at]))


def _followed(eigenvalues: NDArray[np.inexact]) -> Complex:
    """Sort eigenvalues by their size, which mostly keeps each on its own locus."""
    order = np.abs(eigenvalues).argsort(axis=-1)
    return np.take_along_axis(eigenvalues, order, axis=-1).astype(np.complex128)
