"""Networks that step forward on their own forecasts, and the derivatives of that trajectory.

At step h of a window a network reads z[h] = known[h] + feedback · (ŷ[h−F], …, ŷ[h−1]), where
`known` holds all that was measured or planned, and forecasts from before the window are zero.
A change in step h's output moves the later ones, so for any quantity θ

    dŷ/dθ = (I − A)⁻¹ · ∂ŷ/∂θ,        A[h, h−k] = ∂ŷ[h] / ∂ŷ[h−k].

(I − A)⁻¹, the propagator, is small and triangular. Applying it as one matrix product is much
faster than carrying the sensitivity to every weight from step to step.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.committee.network import Derivatives, Signals, Topology
from quorumcast.committee.task import Floats

BLOCK = 256  # steps whose known part is weighed at once, which bounds a long rollout's memory


@dataclass(frozen=True)
class Windows:
    """Stretches of consecutive steps. With one step a window, they are plain regression rows.

    known: (n_inputs, n_steps, n_windows)
    feedback: (n_inputs, n_fed_back_steps * n_outputs), oldest step first
    limits: (2, n_outputs, 1), the least and greatest forecast that a rollout may reach
    """

    known: Floats
    feedback: Floats
    limits: Floats | None = None

    @classmethod
    def of_rows(cls, inputs: Floats) -> "Windows":
        return cls(inputs[:, None], np.empty((len(inputs), 0)))

    @property
    def steps(self) -> int:
        return int(self.known.shape[1])

    @property
    def recurrent(self) -> bool:
        return self.steps > 1 and self.feedback.size > 0


def roll(topology: Topology, weights: Signals, windows: Windows) -> Signals:
    """Each network's trajectory in each window: (n_networks, n_windows, n_steps, n_outputs)."""
    matrices, biases, skip = topology.split(weights)
    n_inputs, steps, n_windows = windows.known.shape
    count, outputs, first = len(weights), topology.outputs, matrices[0].shape[1]
    entry = matrices[0] if skip is None else np.concatenate([matrices[0], skip], axis=1)

    def drive(known: Floats) -> Signals:
        entered = entry @ known.astype(weights.dtype, copy=False).reshape(n_inputs, -1)
        entered[:, :first] += biases[0]
        return entered

    def finish(entered: Signals) -> Signals:
        signal = entered[:, :first]
        for matrix, bias in zip(matrices[1:], biases[1:], strict=True):
            signal = matrix @ topology.activate(signal)
            signal += bias
        if skip is not None:
            signal += entered[:, first:]
        return signal

    def limited(output: Signals) -> Signals:
        if windows.limits is None:
            return output
        return np.asarray(np.minimum(np.maximum(output, windows.limits[0]), windows.limits[1]))

    if not windows.recurrent:
        direct = limited(finish(drive(windows.known)))
        return direct.reshape(count, outputs, steps, n_windows).transpose(0, 3, 2, 1)
    recurrence = (entry @ windows.feedback).astype(weights.dtype, copy=False)
    depth = recurrence.shape[2]
    trail = np.zeros((count, depth + steps * outputs, n_windows), dtype=weights.dtype)
    with np.errstate(over="ignore", invalid="ignore"):  # callers deal with divergence
        for step in range(steps):
            if step % BLOCK == 0:
                driven = drive(windows.known[:, step : step + BLOCK])
                driven = driven.reshape(count, entry.shape[1], -1, n_windows)
            at = step * outputs
            entered = recurrence @ trail[:, at : at + depth]
            entered += driven[:, :, step % BLOCK]
            trail[:, at + depth : at + depth + outputs] = limited(finish(entered))
    return trail[:, depth:].reshape(count, steps, outputs, n_windows).transpose(0, 3, 1, 2)


def inputs_along(windows: Windows, trajectory: Signals) -> Signals:
    """What the networks read along `trajectory`: (1 or n_networks, n_inputs, window × step)."""
    dtype = trajectory.dtype
    known = windows.known.transpose(0, 2, 1).astype(dtype, order="C")
    known = known.reshape(1, len(known), -1)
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
    slopes = slopes.reshape(count, windows.known.shape[2], size, depth)
    result = np.tile(np.eye(size, dtype=slopes.dtype), (*slopes.shape[:2], 1, 1))
    for at in range(outputs, size, outputs):
        back = min(at, depth)
        rows = slice(at, at + outputs)
        earlier = result[:, :, at - back : at, :at]
        result[:, :, rows, :at] = slopes[:, :, rows, depth - back :] @ earlier
    return result


def trajectory_jacobian(
    topology: Topology, weights: Signals, windows: Windows, trajectory: Signals, scale: Signals
) -> Signals:
    """d trajectory / d weights, times `scale`: (n_networks, n_weights, window × step × output)."""
    inputs = inputs_along(windows, trajectory)
    if not windows.recurrent:
        return Derivatives(topology, weights, inputs, scale).by_weights()
    derivatives = Derivatives(topology, weights, inputs)
    spread = propagator(windows, derivatives.by_inputs(), topology.outputs)
    spread *= scale.reshape(*spread.shape[:3], 1)
    direct = derivatives.by_weights()
    total = np.empty_like(direct)
    shape = (*direct.shape[:2], *spread.shape[1:3])
    by_window = total.reshape(shape).swapaxes(1, 2)
    np.matmul(direct.reshape(shape).swapaxes(1, 2), spread.mT, out=by_window)
    return total
