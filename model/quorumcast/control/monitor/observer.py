"""The observer: a Kalman filter on the plant's state and on disturbances that wander.

There is a load for each control, which pushes the state as that control does, and a bias for each
target. Loads let the controller answer a disturbance before all of it has shown, and are needed on
a plant that integrates. Biases take what no load explains. Once the plant is steady, the model
predicts the measurements exactly, so the controller rests only at the setpoint or at a limit.

One number tunes it: the `window`, about the rows over which a new disturbance is believed.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.members.state_space.dynamics import Dynamics
from quorumcast.committee.members.state_space.kalman import Filter
from quorumcast.control.plant.plant import Plant

BANDWIDTH = 2.0  # The loads are followed up to this many radians for each window.
BIAS_BANDWIDTH = 0.15  # The biases are followed up to this share of that frequency.
# After this many windows, and at least this many rows, the filter has all but forgotten its start.
WINDOWS_READ, MIN_ROWS = 4, 30
# A history may begin with a load and a bias of this many standard deviations of their columns.
FIRST_LOAD, FIRST_BIAS = 0.5, 0.03
MIN_GAIN = 1e-3  # A load with less effect, in standard deviations, is taken to have this much.
DOUBLINGS = 14  # The steady gain is that of a filter which has run for 2 ** DOUBLINGS rows.


@dataclass(frozen=True)
class Observer:
    """A plant's Kalman filter, with its loads and then its biases as the last states."""

    plant: Plant
    filter: Filter
    window: float

    @property
    def rows(self) -> int:
        """The number of rows after which the filter has forgotten how it began."""
        settling = WINDOWS_READ * max(self.window, self.plant.longest_period)
        return max(int(settling), MIN_ROWS, 2 * self.plant.dynamics.states)

    @property
    def loads(self) -> slice:
        """Where the loads lie in the state."""
        first = self.plant.dynamics.states
        return slice(first, first + len(self.plant.controls))

    @cached_property
    def noise_per_row(self) -> Floats:
        """The noise of a filter that learns as much from every row as this one from its samples.

        Averaging n readings divides their variance by n, so one in n rows counts as n times as
        noisy. This stands in for a slow analyser wherever the loop is taken as time-invariant.
        """
        plant, states = self.plant, self.filter.dynamics.states
        extra = np.zeros(len(self.filter.noise))
        extra[states : states + len(plant.noise)] = plant.noise_per_row**2 - plant.noise**2
        return self.filter.noise + np.diag(extra)

    def tangent_at(self, state: Floats, levels: Floats) -> Dynamics:
        """Linearise the filter's map at an equilibrium of the plant without disturbances."""
        dynamics = self.filter.dynamics
        padded = np.pad(state, (0, dynamics.states - len(state)))
        signals = dynamics.step(padded, dynamics.drive(dynamics.steady(levels)))[1]
        return dynamics.tangent(dynamics.slopes(signals))


def observer_of(plant: Plant, window: float) -> Observer:
    """Build the observer that believes a new disturbance within about `window` rows."""
    own, size, targets = plant.filter, plant.dynamics.states, len(plant.roles.targets)
    pushes = plant.points[0].slopes[:, size:] @ plant.sums
    count, controls = pushes.shape[1] + targets, pushes.shape[1]
    into, out = own.dynamics.room(size, count)
    added = np.zeros((len(out), into.shape[1]))
    added[:, size : size + controls] = out @ pushes
    added[size : size + count, size : size + count] = np.eye(count)
    added[size + count :, size + controls : size + count] = np.eye(own.dynamics.outputs, targets)

    frequency, wander = BANDWIDTH / window, np.zeros(len(out))
    wander[size : size + controls] = frequency / _signal_to_noise(plant, pushes, frequency)
    wander[size + controls : size + count] = frequency * BIAS_BANDWIDTH * plant.noise_per_row
    first = np.append(FIRST_LOAD * plant.scale[plant.controls], FIRST_BIAS * plant.scale[:targets])
    guess_covariance = np.diag(np.append(np.zeros(size), first**2))
    guess_covariance[:size, :size] = own.guess_covariance
    augmented = replace(
        own,
        dynamics=own.dynamics.rewired(own.dynamics.taps, into, out).plus(added),
        noise=out @ own.noise @ out.T + np.diag(wander**2),
        guess=np.vstack([own.guess, np.zeros((count, own.guess.shape[1]))]),
        guess_covariance=guess_covariance,
    )
    return Observer(plant, augmented, window)


def steady_gains(linear: Dynamics, noise: Floats) -> Floats:
    """Return the steady Kalman gain (…, n_states, n_outputs) of a linear map for each `noise`.

    The Riccati equation is solved by doubling, which needs no state to be observable.
    """
    size = linear.states
    a, c = np.vsplit(linear.linear[:, :size], [size])
    shared, sensors = noise[..., :size, size:], noise[..., size:, size:]
    direct = shared @ np.linalg.inv(sensors)
    step, seen = (a - direct @ c).mT, c.T @ np.linalg.inv(sensors) @ c
    covariance = noise[..., :size, :size] - direct @ shared.mT
    for _ in range(DOUBLINGS):
        shrink = np.linalg.inv(np.eye(size) + seen @ covariance)
        seen = seen + step @ shrink @ seen @ step.mT
        covariance, step = covariance + step.mT @ covariance @ shrink @ step, step @ shrink @ step
    return np.asarray(
        (a @ covariance @ c.T + shared) @ np.linalg.inv(c @ covariance @ c.T + sensors)
    )


def _signal_to_noise(plant: Plant, pushes: Floats, frequency: float) -> Floats:
    """How far each load moves the targets at this frequency, in units of the sensors' noise."""
    size, targets, slopes = plant.dynamics.states, len(plant.noise), plant.points[0].slopes
    moved = np.linalg.solve(
        np.exp(1j * frequency) * np.eye(size) - slopes[:size, :size], pushes[:size]
    )
    gains = np.abs(slopes[size:, :size] @ moved + pushes[size:])[:targets]
    least = MIN_GAIN * plant.scale[:targets, None] / plant.scale[plant.controls]
    loudness = np.maximum(gains, least) / plant.noise_per_row[:, None]
    return np.asarray(np.linalg.norm(loudness, axis=0))
