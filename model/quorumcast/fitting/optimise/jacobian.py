"""The derivatives of a rollout by the weights.

A change in step h's output moves the later ones, so for any quantity θ

    dŷ/dθ = (I − A)⁻¹ · ∂ŷ/∂θ,        A[h, h−k] = ∂ŷ[h] / ∂ŷ[h−k].

(I − A)⁻¹, the propagator, is small and triangular. Applying it as one matrix product is much
faster than carrying the sensitivity to every weight from step to step.
"""

import numpy as np

from quorumcast.committee.members.lags.network import Derivatives, Signals, Topology
from quorumcast.committee.members.lags.rollout import RolloutWindows


def propagator(windows: RolloutWindows, by_inputs: Signals, outputs: int) -> Signals:
    """Return (I − A)⁻¹, as (n_networks, n_windows, step × output, step × output)."""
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
    topology: Topology, weights: Signals, windows: RolloutWindows, inputs: Signals, scale: Signals
) -> Signals:
    """Return the derivatives of each network's trajectory by its weights, times `scale`.

    `inputs` are those along the trajectory. The result is (n_networks, n_weights, window × step ×
    output).
    """
    if not windows.recurrent:
        return Derivatives(topology, weights, inputs, scale).by_weights()
    derivatives = Derivatives(topology, weights, inputs)
    spread = propagator(windows, derivatives.by_inputs(), topology.outputs)
    spread *= scale.reshape(*spread.shape[:3], 1)
    direct = derivatives.by_weights()
    by_window = direct.reshape(*direct.shape[:2], *spread.shape[1:3]).transpose(0, 2, 3, 1)
    return (spread @ by_window).reshape(len(direct), -1, topology.size).mT
