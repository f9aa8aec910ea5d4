"""A free run of lag members, and its exact derivatives by the inputs and controls.

A network's output at step h depends on a driver's row j directly, through a tap, and through
its own earlier outputs. So the sensitivities S[h] = dŷ[h] / du follow the recursion

    S[h] = ∂ŷ[h]/∂u + Σₖ ∂ŷ[h]/∂ŷ[h−k] · S[h−k],

whose coefficients come from one backward pass over all steps.
"""

import numpy as np

from quorumcast.basics.arrays import Floats
from quorumcast.committee.members.lags.embedding import Embedding
from quorumcast.committee.members.lags.network import Derivatives, Topology
from quorumcast.committee.members.lags.rollout import finite, inputs_along, roll
from quorumcast.committee.members.protocol import Cells

WORKING_VALUES = 4_000_000  # Work that can be divided keeps each array to so many values.


class LagRun:
    """One free run of lag members, which can be differentiated as `Run` describes.

    outputs: (n_members, n_replicas, n_steps, n_outputs), in the data's units
    """

    def __init__(
        self, embedding: Embedding, topology: Topology, weights: Floats, values: Floats, origin: int
    ) -> None:
        self.embedding, self.topology = embedding, topology
        self.networks = weights.reshape(-1, topology.size)
        standard = embedding.standardise(values)
        self.windows = embedding.windows(standard, np.array([origin]), len(values) - origin)
        self.trajectory = finite(roll(topology, self.networks, self.windows))
        outputs = embedding.restore(self.trajectory)
        self.outputs = outputs.reshape(*weights.shape[:2], *outputs.shape[2:])

    def add_jacobian(self, total: Floats, weights: Floats, cells: Cells) -> None:
        embedding, targets = self.embedding, total.shape[1]
        # From a network's standardised output to the committee's forecast.
        gains = weights[:, None] * embedding.scale[:targets] / self.outputs.shape[1]
        gains = gains / embedding.transform.slope(self.outputs[..., :targets])
        gains = gains.reshape(-1, *gains.shape[2:])
        at_once = max(1, WORKING_VALUES * targets // (total.size * embedding.fed_back))
        with np.errstate(over="ignore", invalid="ignore"):  # callers deal with divergence
            for first in range(0, len(gains), at_once):
                some = slice(first, first + at_once)
                own = self._sensitivities(some, cells)[:, :, :targets]
                total += np.einsum("nst,nstc->stc", gains[some], own).reshape(total.shape)

    def _sensitivities(self, networks: slice, cells: Cells) -> Floats:
        """Return S for some networks: (n_networks, n_steps, n_outputs, n_rows × n_columns)."""
        windows = self.windows
        inputs = inputs_along(windows, self.trajectory[networks])
        weights = self.networks[networks]
        slopes = Derivatives(self.topology, weights, inputs).by_inputs().mT
        slopes = slopes.reshape(len(weights), windows.steps, self.topology.outputs, -1)
        result = self._direct(slopes @ self.embedding.projection, cells)
        if windows.recurrent:
            recurrence = slopes @ windows.feedback
            count, steps, outputs, depth = recurrence.shape
            trail = result.reshape(count, steps * outputs, -1)
            for step in range(1, steps):
                at = step * outputs
                back = min(at, depth)
                result[:, step] += recurrence[:, step, :, depth - back :] @ trail[:, at - back : at]
        return result

    def _direct(self, by_taps: Floats, cells: Cells) -> Floats:
        """Each tap's slope, put at the cell that it reads."""
        embedding = self.embedding
        columns, lags = embedding.taps
        count, steps, outputs, _ = by_taps.shape
        rows = np.arange(steps)[:, None] - lags - cells.first
        inside = (rows >= 0) & (rows < cells.rows)
        step, tap, place = np.nonzero(inside[:, :, None] & (columns[:, None] == cells.columns))
        direct = np.zeros((count, steps, outputs, cells.rows * len(cells.columns)))
        cell = rows[step, tap] * len(cells.columns) + place
        direct[:, step, :, cell] = (by_taps / embedding.scale[columns])[:, step, :, tap]
        return direct
