"""The observer: a Kalman filter on the plant's state and on disturbances that wander.

There is a load for each control, which pushes the state as that control does, and a bias for each
target. Loads let the controller answer a disturbance before all of it has shown, and are needed on
a plant that integrates. Biases take what no load explains. Once the plant is steady, the model
predicts the measurements exactly, so the controller rests only at the setpoint or at a limit.

One number tunes it: the `window`, about the rows over which a new disturbance is believed.
"""

from dataclasses import dataclass, replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.members.state_space.kalman import Belief, Filter
from quorumcast.control.plant.plant import Plant

BANDWIDTH = 2.0  # radians for each window
BIAS_BANDWIDTH = 0.15  # of that
WINDOWS_READ, FEWEST_ROWS = 4, 30  # by then the filter has all but forgotten its start
# The disturbances that a history may begin with, in standard deviations of their columns.
FIRST_LOAD, FIRST_BIAS = 0.5, 0.03
FAINT_GAIN = 1e-3  # in standard deviations: a load with less effect is taken to have this


@dataclass(frozen=True)
class Observer:
    """rows: the measured rows that it reads"""

    filter: Filter
    rows: int

    def begin(self, taps: Floats, measured: Floats, usual: Floats) -> Belief:
        """Before the first of some rows, from each output's first measurement."""
        first = measured[(~np.isnan(measured)).argmax(axis=0), np.arange(measured.shape[1])]
        return self.filter.begin(taps[0], np.where(np.isnan(first), usual, first))


def observer_of(plant: Plant, window: float) -> Observer:
    from scipy.linalg import block_diag

    own, size, targets = plant.filter, plant.dynamics.states, len(plant.roles.targets)
    pushes = plant.points[0].slopes[:, size:] @ plant.sums
    count, controls = pushes.shape[1] + targets, pushes.shape[1]
    into, out = own.dynamics.room(size, count)
    added = np.zeros((len(out), into.shape[1]))
    added[:, size : size + controls] = out @ pushes
    added[size : size + count, size : size + count] = np.eye(count)
    added[size + count :, size + controls : size + count] = np.eye(own.dynamics.outputs, targets)

    frequency = BANDWIDTH / window
    wander = frequency * np.append(
        1 / _loudness(plant, pushes, frequency), BIAS_BANDWIDTH * plant.noise
    )
    first = np.append(FIRST_LOAD * plant.scale[plant.controls], FIRST_BIAS * plant.scale[:targets])
    augmented = replace(
        own,
        dynamics=own.dynamics.rewired(own.dynamics.taps, into, out).plus(added),
        noise=out @ own.noise @ out.T + np.diag(np.pad(wander**2, (size, own.dynamics.outputs))),
        guess=np.pad(own.guess, ((0, count), (0, 0))),
        doubt=block_diag(own.doubt, np.diag(first**2)),
    )
    return Observer(augmented, max(int(WINDOWS_READ * window), FEWEST_ROWS, 2 * size))


def _loudness(plant: Plant, pushes: Floats, frequency: float) -> Floats:
    """How far each load moves the targets at this frequency, in units of the sensors' noise."""
    size, targets, slopes = plant.dynamics.states, len(plant.noise), plant.points[0].slopes
    moved = np.linalg.solve(
        np.exp(1j * frequency) * np.eye(size) - slopes[:size, :size], pushes[:size]
    )
    gains = np.abs(slopes[size:, :size] @ moved + pushes[size:])[:targets]
    least = FAINT_GAIN * plant.scale[:targets, None] / plant.scale[plant.controls]
    return np.asarray(np.linalg.norm(np.maximum(gains, least) / plant.noise[:, None], axis=0))
