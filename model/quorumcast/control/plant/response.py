"""A committee's free run, and its exact derivatives by the inputs and controls.

The committee's derivative is the same weighted sum of its members' as its forecast is of theirs.
"""

import numpy as np

from quorumcast.basics.arrays import Floats, slices
from quorumcast.committee.batch import Aligned
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.members.lags.sensitivity import WORKING_VALUES
from quorumcast.committee.members.protocol import Cells

VALUES_PER_CELL = 50  # A run holds about this many working values for each cell of its rows.


class Response:
    """One free run of an ensemble, which can be differentiated.

    `values` holds the history and, from `origin` on, the steps ahead.

    point: (n_steps, n_targets), which is `Ensemble.forecast`'s with no member overruled
    """

    def __init__(self, ensemble: Ensemble, values: Floats, origin: int) -> None:
        self._ensemble = ensemble
        self._runs = [group.respond(values, origin) for group in ensemble.groups]
        self.point: Floats = ensemble.blend(
            [run.outputs[None, :, :, None] for run in self._runs]
        ).point[0, 0]

    def jacobian(self, cells: Cells) -> Floats:
        """Return the derivatives (n_steps, n_targets, n_rows, n_columns), in the data's units."""
        total = np.zeros((*self.point.shape, cells.rows, len(cells.columns)))
        weights = self._ensemble.weights_at(len(self.point))[0, :, 0]
        for run, place in zip(self._runs, self._ensemble.places, strict=True):
            run.add_jacobian(total, weights[place], cells)
        return total


def run_batch(ensemble: Ensemble, values: Floats, origin: int) -> Floats:
    """Return the free runs (n_runs, n_steps, n_targets) of `values` (n_runs, n_rows, n_columns)."""
    count, rows, width = values.shape
    points = []
    for some in slices(count, rows * width * VALUES_PER_CELL, WORKING_VALUES):
        runs = Aligned.whole(values[some], origin)
        points.append(ensemble.forecast(runs, runs.origin, rows - origin).point[:, 0])
    return np.concatenate(points)
