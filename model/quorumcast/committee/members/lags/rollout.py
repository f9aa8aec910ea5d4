"""Networks that step forward on their own forecasts.

At step h of a window a network reads z[h] = known[h] + feedback · (ŷ[h−F], …, ŷ[h−1]), where
`known` holds all that was measured or planned, and forecasts from before the window are zero.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.basics.arrays import Floats, Ints
from quorumcast.committee.members.lags.network import Signals, Topology, forward

BLOCK = 256  # steps whose known part is weighed at once, which bounds a long rollout's memory

# A diverged network's output is held here, in standard deviations, so that sums stay finite.
LIMIT = 1e9


@dataclass(frozen=True)
class RolloutWindows:
    """Windows of consecutive steps that networks roll through.

    With one step in a window, they are the rows of a plain regression.

    known: (n_inputs, n_steps, n_windows)
    feedback: (n_inputs, n_fed_back_steps * n_outputs), oldest step first
    limits: (2, n_outputs, 1 or n_windows), the least and greatest forecast of a rollout
    """

    known: Floats
    feedback: Floats
    limits: Floats | None = None

    @classmethod
    def of_rows(cls, inputs: Floats) -> "RolloutWindows":
        """Make windows of one step from the `inputs` (n_inputs, n_rows) of a regression."""
        return cls(inputs[:, None], np.empty((len(inputs), 0)))

    @cached_property
    def by_window(self) -> Signals:
        """`known` as training reads it: (n_inputs, n_windows, n_steps), in single precision."""
        return self.known.mT.astype(np.float32, order="C")

    @property
    def steps(self) -> int:
        """The number of steps in each window."""
        return int(self.known.shape[1])

    @property
    def count(self) -> int:
        """The number of windows."""
        return int(self.known.shape[2])

    @property
    def recurrent(self) -> bool:
        """Whether any step reads the forecast of an earlier one."""
        return self.steps > 1 and self.feedback.size > 0


@dataclass(slots=True)
class Rollout:
    """A batch of networks, with their weights arranged so that a step takes few numpy calls.

    entry, entry_bias: to the first layer's units, and then to the skip path's outputs
    later: the other layers' matrices and biases
    last: with a skip path, the last matrix, which takes that path's sums as its bias
    """

    topology: Topology
    entry: Signals
    entry_bias: Signals
    later: list[tuple[Signals, Signals]]
    last: Signals | None = None

    @classmethod
    def of(cls, topology: Topology, weights: Signals) -> "Rollout":
        """Arrange `weights` (n_networks, n_weights)."""
        matrices, biases, skip = topology.split(weights)
        later = [*zip(matrices[1:], biases[1:], strict=True)]
        if skip is None:
            return cls(topology, matrices[0], biases[0], later)
        entry = np.concatenate([matrices[0], skip], axis=1)
        entry_bias = np.concatenate([biases[0], biases[-1]], axis=1)
        return cls(topology, entry, entry_bias, later[:-1], matrices[-1])

    def run(self, windows: RolloutWindows) -> Signals:
        """Return each network's trajectories: (n_networks, n_windows, n_steps, n_outputs)."""
        (_, steps, n_windows), dtype = windows.known.shape, self.entry.dtype
        count, outputs = len(self.entry), self.topology.outputs
        limits = None if windows.limits is None else tuple(windows.limits.astype(dtype))
        if not windows.recurrent:
            if limits is not None and limits[0].shape[-1] > 1:
                limits = tuple(np.tile(limit, steps) for limit in limits)
            direct = self._finish(self._drive(windows.known), limits)
            return direct.reshape(count, outputs, steps, n_windows).transpose(0, 3, 2, 1)
        recurrence = (self.entry @ windows.feedback).astype(dtype, copy=False)
        depth = recurrence.shape[2]
        trail = np.zeros((count, depth + steps * outputs, n_windows), dtype=dtype)
        with np.errstate(over="ignore", invalid="ignore"):  # callers deal with divergence
            for step in range(steps):
                if step % BLOCK == 0:
                    driven = self._drive(windows.known[:, step : step + BLOCK])
                    by_step = driven.reshape(*driven.shape[:2], -1, n_windows).transpose(2, 0, 1, 3)
                at = step * outputs + depth
                entered = recurrence @ trail[:, at - depth : at]
                entered += by_step[step % BLOCK]
                trail[:, at : at + outputs] = self._finish(entered, limits)
        return trail[:, depth:].reshape(count, steps, outputs, n_windows).transpose(0, 3, 1, 2)

    def _drive(self, known: Floats) -> Signals:
        entered = self.entry @ known.astype(self.entry.dtype, copy=False).reshape(len(known), -1)
        entered += self.entry_bias
        return entered

    def _finish(self, entered: Signals, limits: tuple[Signals, ...] | None) -> Signals:
        later = self.later
        if self.last is not None:
            first = self.topology.hidden[0]
            later, entered = [*later, (self.last, entered[:, first:])], entered[:, :first]
        signal = forward(self.topology, later, entered)[-1]
        return signal if limits is None else np.minimum(np.maximum(signal, limits[0]), limits[1])


def roll(topology: Topology, weights: Signals, windows: RolloutWindows) -> Signals:
    """Roll networks through the `windows`, for weights that are used only once."""
    return Rollout.of(topology, weights).run(windows)


def finite(trajectory: Signals) -> Signals:
    """Cut off a trajectory that has diverged, so that sums of it stay finite."""
    return np.fmax(np.fmin(trajectory, LIMIT), -LIMIT)


def inputs_along(
    windows: RolloutWindows, trajectory: Signals, chosen: Ints | None = None
) -> Signals:
    """Return what the networks read along `trajectory`: (1 or n, n_inputs, window × step).

    chosen: (n_networks, n_windows), where each network's trajectory is of some windows only
    """
    dtype = trajectory.dtype
    known = windows.by_window if dtype == np.float32 else windows.known.mT
    known = known[None] if chosen is None else known.take(chosen, axis=1).swapaxes(0, 1)
    known = known.reshape(*known.shape[:2], -1)
    if not windows.recurrent:
        return known
    count, n_windows, steps, outputs = trajectory.shape
    depth = windows.feedback.shape[1]
    trail = np.zeros((count, n_windows, depth + steps * outputs), dtype=dtype)
    trail[:, :, depth:] = trajectory.reshape(count, n_windows, -1)
    recent = np.lib.stride_tricks.sliding_window_view(trail[:, :, :-1], depth, axis=2)
    recent = recent[:, :, ::outputs].reshape(count, -1, depth)
    inputs: Signals = windows.feedback.astype(dtype) @ recent.mT
    inputs += known
    return inputs
