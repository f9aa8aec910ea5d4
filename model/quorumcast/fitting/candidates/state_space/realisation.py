"""From each output's transfer functions to one map with its Kalman filter, in the data's units.

The state holds the plant's own part first, and the targets' noise last, so that a controller can
put its own disturbances in that place. While the map is built, each output's white noise is a tap
of a column below zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.committee.members.state_space.dynamics import Dynamics, side_by_side
from quorumcast.fitting.candidates.state_space.polynomials import ONE
from quorumcast.fitting.candidates.state_space.transfer import Transfer

JITTER = 1e-13  # This is added to each state's variance, so that rounding leaves it positive.


@dataclass(frozen=True)
class Output:
    """The linear model of one column that is forecast.

    sources: (n_drivers, 2), the column and the lag of each driver, before its dead time
    """

    column: int
    sources: Ints
    model: Transfer

    @property
    def taps(self) -> Ints:
        """The column and the lag (n_drivers, 2) of each driver, with its dead time."""
        return self.sources + np.outer(self.model.dead, [0, 1]).astype(np.int64)

    @property
    def white_noise(self) -> Ints:
        """The tap that stands for this output's white noise."""
        return np.array([[-1 - self.column, 0]])

    def plant(self) -> Dynamics:
        """Realise the drivers' effect as a map. In the ARMAX form, the noise is in it too."""
        model = self.model
        if not model.shared:
            own = _block(self.taps, list(model.numerators), model.poles)
            return own.plus(bias=model.level * np.eye(own.states + 1)[-1])
        taps = np.vstack([self.taps, self.white_noise])
        own = _block(taps, [*model.numerators, model.noise_zeros], model.poles)
        return own.plus(bias=model.level * _block(taps[:1], [ONE], model.poles).linear[:, -1])

    def noise(self) -> list[Dynamics]:
        """Realise the noise as a list of one map, which is empty in the ARMAX form."""
        model = self.model
        return (
            []
            if model.shared
            else [_block(self.white_noise, [model.noise_zeros], model.noise_poles)]
        )


def _block(taps: Ints, numerators: list[Floats], poles: Floats) -> Dynamics:
    """The observer form in powers of z − 1, which stays well scaled when poles are near one."""
    order = len(poles) - 1
    padded = np.zeros((len(numerators), order + 1))
    for row, own in zip(padded, numerators, strict=True):
        row[: len(own)] = own
    span = range(order + 1)
    shift = np.array([[comb(order - old, order - new) for old in span] for new in span], float)
    top, bottom = shift @ padded.T, shift @ poles
    linear = np.zeros((order + 1, order + len(taps)))
    linear[:order, :order] = np.eye(order) + np.eye(order, k=1)
    if order:
        linear[:order, 0] -= bottom[1:]
        linear[order, 0] = 1
    linear[:order, order:], linear[order, order:] = top[1:] - bottom[1:, None] * top[0], top[0]
    return Dynamics.affine(taps, linear, np.zeros(order + 1))


def linear_core(targets: Sequence[Output]) -> Dynamics:
    """Realise the drivers' effect on all targets, or on the changes of those that integrate."""
    return side_by_side([own.plant() for own in targets], list(np.eye(len(targets))[:, :, None]))


def assemble(
    core: Dynamics, outputs: Sequence[Output], centre: Floats, scale: Floats
) -> tuple[Dynamics, Floats, int]:
    """Join the targets' `core` with the past inputs, the noise and any integrators.

    Returns that map, the covariance that a step adds, and how many states are the plant's own.

    core: the targets' part, standardised. outputs: the targets, and then the past inputs.
    """
    targets, place = core.outputs, np.eye(len(outputs))[:, :, None]
    parts, mixes = [core], [np.eye(len(outputs), targets)]
    for own in outputs[targets:]:
        parts += [own.plant(), *own.noise()]
        mixes += [place[own.column]] * (len(parts) - len(mixes))
    plant = _fed_back(side_by_side(parts, mixes))
    parts, mixes = [plant], [np.eye(len(outputs))]
    for own in outputs[:targets]:
        parts += own.noise()
        mixes += [place[own.column]] * (len(parts) - len(mixes))
    whole = side_by_side(parts, mixes)
    integrating = [own.column for own in outputs if own.model.integrating]
    for column in integrating:
        whole = _integrated(whole, column, plant.states)

    states, columns = whole.states, whole.taps[:, 0]
    rows = np.concatenate([np.ones(states), scale[: len(outputs)]])
    sizes = np.sqrt([outputs[-1 - column].model.variance for column in columns[columns < 0]])
    effects = rows[:, None] * whole.linear[:, states:][:, columns < 0] * sizes
    read = np.concatenate([np.ones(states, dtype=bool), columns >= 0])
    columns = columns[columns >= 0]
    into = np.eye(len(read))[:, read] / np.concatenate([np.ones(states), scale[columns]])
    whole = whole.rewired(whole.taps[read[states:]], into, np.diag(rows))
    whole = whole.shifted(-np.concatenate([np.zeros(states), centre[columns]]))
    whole = whole.plus(bias=np.concatenate([np.zeros(states), centre[: len(outputs)]]))
    return whole, effects @ effects.T + JITTER * np.diag(rows**2), plant.states + len(integrating)


def _integrated(dynamics: Dynamics, output: int, at: int) -> Dynamics:
    """With the running sum of an output in its place. The sum is a new state, number `at`."""
    (into, out), size = dynamics.room(at, 1), dynamics.states
    out[at, size + output] = 1
    carried = np.zeros((len(out), into.shape[1]))
    carried[[at, size + 1 + output], at] = 1
    return dynamics.rewired(dynamics.taps, into, out).plus(carried)


def _fed_back(dynamics: Dynamics) -> Dynamics:
    """With states that keep the map's own outputs, in place of the taps that read them."""
    for output in range(dynamics.outputs):
        reading, new = dynamics.taps[:, 0] == output, dynamics.states
        if count := int(dynamics.taps[reading, 1].max(initial=0)):
            into, out = dynamics.room(new, count)
            into[new + np.flatnonzero(reading), new + dynamics.taps[reading, 1] - 1] = 1
            into = np.delete(into, new + count + np.flatnonzero(reading), axis=1)
            out[new, new + output] = 1
            carried = np.zeros((len(out), into.shape[1]))
            carried[new : new + count, new : new + count] = np.eye(count, k=-1)
            dynamics = dynamics.rewired(dynamics.taps[~reading], into, out).plus(carried)
    return dynamics
