"""The least and the greatest value that a forecast may take."""

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.diagnostics import Decision
from quorumcast.fitting.prepare.training_batch import TrainingBatch
from quorumcast.fitting.spec import FitSpec


def settle_bounds(batch: TrainingBatch, spec: FitSpec) -> tuple[Floats, tuple[Decision, ...]]:
    """The floor and the cap of each target: (n_series, 2, n_targets)."""
    lowest = batch.ranges[:, 0, : len(spec.roles.targets)]
    cap = np.full_like(lowest, np.inf if spec.cap is None else spec.cap)
    if spec.floor is not None:
        return np.stack([np.full_like(lowest, spec.floor), cap], axis=1), ()
    floored = (lowest >= 0) & (cap >= 0) & (not spec.roles.controls)
    decision = Decision("floor", by_series={"zero": floored.any(axis=1)})
    return np.stack([np.where(floored, 0, -np.inf), cap], axis=1), (decision,)
