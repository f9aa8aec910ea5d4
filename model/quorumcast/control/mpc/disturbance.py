"""Offset-free control: a constant disturbance, estimated from the history alone.

Each network's recent one-step errors are averaged, and the mean is added to its output at every
step ahead. Once the plant is steady, every corrected network predicts the measured value exactly,
so the controller rests only at the setpoint or at a limit. That holds whether the cause is a
disturbance of an input, one of an output, or the model's own error.

One-step errors are mostly differences of measurement noise. Weights that taper towards both
ends of the window let those cancel, where an even mean would keep the noise of the last row.
"""

from dataclasses import replace

import numpy as np

from quorumcast.arrays import Floats
from quorumcast.committee.members.lags.members import LagMembers


def with_disturbance(group: LagMembers, past: Floats, window: int) -> LagMembers:
    """The group, corrected by its errors in the last `window` rows of `past`, if they fit."""
    rows = np.arange(max(len(past) - window, group.depth), len(past))
    if not len(rows):
        return group
    outputs = group.embedding.fed_back
    errors = past[rows, :outputs] - group.run(past, rows, 1)[:, :, :, 0]
    taper = np.arange(1, len(rows) + 1) * np.arange(len(rows), 0, -1)
    mean = (taper / taper.sum()) @ errors / group.embedding.scale[:outputs]
    networks = group.networks.copy()
    group.topology.split(networks).biases[-1] += mean.reshape(-1, outputs, 1)
    return replace(group, weights=networks.reshape(group.weights.shape))
