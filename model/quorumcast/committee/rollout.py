"""Networks that step forward on their own forecasts, and the derivatives of that trajectory.

At step h of a window a network reads z[h] = known[h] + feedback · (ŷ[h−F], …, ŷ[h−1]), where
`known` holds all that was measured or planned, and forecasts from before the window are zero.
A change in step h's output moves the later ones, so for any quantity θ

    dŷ/dθ = (I − A)⁻¹ · ∂ŷ/∂θ,        A[h, h−k] = ∂ŷ[h] / ∂ŷ[h−k].

(I − A)⁻¹, the propagator, is small and triangular. Applying it as one matrix product is much
faster than carrying the sensitivity to every weight from step to step.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quorumcast.committee.network import Derivatives, Signals, Topology
from quorumcast.committee.task import Floats, Ints

BLOCK = 256  # steps whose known part is weighed at once, which bounds a long rollout's memory


@dataclass(frozen=True)
class Windows:
    """Stretches of consecutive steps. With one step a window, they are plain regression rows.

    known: (n_inputs, n_steps, n_windows)
    feedback: (n_inputs, n_fed_back_steps * n_outputs), oldest step first
    limits: (2, [n_networks,] n_outputs, 1), the least and greatest forecast of a rollout
    """

    known: Floats
    feedback: Floats
    limits: Floats | None = None

    @classmethod
    def of_rows(cls, inputs: Floats) -> "Windows":
        return cls(inputs[:, None], np.empty((len(inputs), 0)))

    @cached_property
    def by_window(self) -> Signals:
        """`known` as training reads it: (n_inputs, n_windows, n_steps), in single precision."""
        return self.known.mT.astype(np.float32, order="C")

    @property
    def steps(self) -> int:
        return int(self.known.shape[1])

    @property
    def count(self) -> int:
        return int(self.known.shape[2])

    @property
    def recurrent(self) -> bool:
        return self.steps > 1 and self.feedback.size > 0


@dataclass(slots=True)
class Roller:
    """A batch's weights, arranged so that a step takes few calls.

    entry, entry_bias: to the first layer's units, and then to the skip path's outputs
    later: the other layers' matrices and biases. With a skip path, that carries the last bias.
    """

    topology: Topology
    entry: Signals
    entry_bias: Signals
    later: list[tuple[Signals, Signals | None]]

    @classmethod
    def of(cls, topology: Topology, weights: Signals) -> "Roller":
        matrices, biases, skip = topology.split(weights)
        later: list[tuple[Signals, Signals | None]] = [*zip(matrices[1:], biases[1:], strict=True)]
        if skip is None:
            return cls(topology, matrices[0], biases[0], later)
        entry = np.concatenate([matrices[0], skip], axis=1)
        entry_bias = np.concatenate([biases[0], biases[-1]], axis=1)
        return cls(topology, entry, entry_bias, [*later[:-1], (matrices[-1], None)])

    def run(self, windows: Windows) -> Signals:
        """Each network's trajectory in each window: (n_networks, n_windows, n_steps, n_outputs)."""
        (_, steps, n_windows), dtype = windows.known.shape, self.entry.dtype
        count, outputs = len(self.entry), self.topology.outputs
        limits = None if windows.limits is None else tuple(windows.limits.astype(dtype))
        if not windows.recurrent:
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
        first = self.topology.hidden[0] if self.topology.skip else None
        signal = entered[:, :first]
        for matrix, bias in self.later:
            signal = matrix @ self.topology.activate(signal)
            signal += entered[:, first:] if bias is None else bias
        return signal if limits is None else np.minimum(np.maximum(signal, limits[0]), limits[1])


def roll(topology: Topology, weights: Signals, windows: Windows) -> Signals:
    """`Roller.run`, for weights that are used once."""
    return Roller.of(topology, weights).run(windows)


def inputs_along(windows: Windows, trajectory: Signals, chosen: Ints | None = None) -> Signals:
    """What the networks read along `trajectory`: (1 or n_networks, n_inputs, window × step).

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


def propagator(windows: Windows, by_inputs: Signals, outputs: int) -> Signals:
    """(I − A)⁻¹ as (n_networks, n_windows, step × output, step × output)."""
    count, size, depth = len(by_inputs), windows.steps * outputs, windows.feedback.shape[1]
    slopes = by_inputs.mT @ windows.feedback.astype(by_inputs.dtype)
    slopes = slopes.reshape(count, -1, size, depth)
    result = np.tile(np.eye(size, dtype=slopes.dtype), (*slopes.shape[:2], 1, 1))
    for at in range(outputs, size, outputs):
        back = min(at, depth)
        rows = slice(at, at + outputs)
        earlier = result[:, :, at - back : at, :at]
        result[:, :, rows, :at] = slopes[:, :, rows, depth - back :] @ earlier
    return result


def trajectory_jacobian(
    topology: Topology, weights: Signals, windows: Windows, inputs: Signals, scale: Signals
) -> Signals:
    """d trajectory / d weights, times `scale`: (n_networks, n_weights, window × step × output).

    `inputs` are those along the trajectory.
    """
    if not windows.recurrent:
        return Derivatives(topology, weights, inputs, scale).by_weights()
    derivatives = Derivatives(topology, weights, inputs)
    spread = propagator(windows, derivatives.by_inputs(), topology.outputs)
    spread *= scale.reshape(*spread.shape[:3], 1)
    direct = derivatives.by_weights()
    by_window = direct.reshape(*direct.shape[:2], *spread.shape[1:3]).transpose(0, 2, 3, 1)
    return (spread @ by_window).reshape(len(direct), -1, topology.size).mT
