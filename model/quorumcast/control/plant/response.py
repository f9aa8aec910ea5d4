"""A committee's free run, and its exact derivatives by the inputs and controls.

A network's output at step h depends on a driver's row j directly, through a tap, and through
its own earlier outputs. So the sensitivities S[h] = dŷ[h] / du follow the recursion

    S[h] = ∂ŷ[h]/∂u + Σₖ ∂ŷ[h]/∂ŷ[h−k] · S[h−k],

whose coefficients come from one backward pass over all steps. The committee's derivative is the
same weighted sum of its members' as its forecast is of theirs.
"""

from dataclasses import dataclass

import numpy as np

from quorumcast.arrays import Floats, Ints
from quorumcast.committee.ensemble import Ensemble
from quorumcast.committee.members.lags.members import LIMIT, LagMembers
from quorumcast.committee.members.lags.network import Derivatives
from quorumcast.committee.members.lags.rollout import inputs_along, roll
from quorumcast.committee.members.smoothers.smoothers import Smoothers

WORKING_VALUES = 4_000_000  # in one array, where the work can be divided


@dataclass(frozen=True)
class Cells:
    """The drivers' values that a derivative is taken by: some columns, in consecutive rows.

    columns: their places in `Roles.columns`. first: the first row, counted from the origin.
    """

    columns: Ints
    first: int
    rows: int


class Response:
    """One free run. `values` holds the history and, from `origin` on, the steps ahead.

    point: (n_steps, n_targets), which is `Ensemble.vote`'s with nobody overruled
    """

    def __init__(self, ensemble: Ensemble, values: Floats, origin: int) -> None:
        steps, targets = len(values) - origin, ensemble.weights.shape[2]
        self._runs = [
            _LagRun(group, values, origin)
            if isinstance(group, LagMembers)
            else _SmootherRun(group, values, origin)
            for group in ensemble.groups
        ]
        self._weights = ensemble.weights_at(steps)[:, 0]
        members = np.concatenate([run.outputs[..., :targets].mean(axis=1) for run in self._runs])
        self.point: Floats = members[0] + (self._weights * (members - members[0])).sum(axis=0)

    def jacobian(self, cells: Cells) -> Floats:
        """(n_steps, n_targets, n_rows, n_columns), in the data's units."""
        total = np.zeros((*self.point.shape, cells.rows, len(cells.columns)))
        at = 0
        for run in self._runs:
            weights = self._weights[at : at + len(run.outputs)]
            run.add_jacobian(total, weights, cells)
            at += len(weights)
        return total


class _LagRun:
    """outputs: (n_members, n_replicas, n_steps, n_outputs), in the data's units."""

    def __init__(self, group: LagMembers, values: Floats, origin: int) -> None:
        self.group, embedding = group, group.embedding
        standard = embedding.standardise(values)
        self.windows = embedding.windows(standard, np.array([origin]), len(values) - origin)
        self.trajectory = np.fmax(
            np.fmin(roll(group.topology, group.networks, self.windows), LIMIT), -LIMIT
        )
        outputs = embedding.restore(self.trajectory)
        self.outputs = outputs.reshape(*group.weights.shape[:2], *outputs.shape[2:])

    def add_jacobian(self, total: Floats, weights: Floats, cells: Cells) -> None:
        embedding, targets = self.group.embedding, total.shape[1]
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
        """(n_networks, n_steps, n_outputs, n_rows × n_columns)"""
        group, windows = self.group, self.windows
        inputs = inputs_along(windows, self.trajectory[networks])
        weights = group.networks[networks]
        slopes = Derivatives(group.topology, weights, inputs).by_inputs().mT
        slopes = slopes.reshape(len(weights), windows.steps, group.topology.outputs, -1)
        result = self._direct(slopes @ group.embedding.projection, cells)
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
        embedding = self.group.embedding
        columns, lags = embedding.taps
        count, steps, outputs, _ = by_taps.shape
        rows = np.arange(steps)[:, None] - lags - cells.first
        inside = (rows >= 0) & (rows < cells.rows)
        step, tap, place = np.nonzero(inside[:, :, None] & (columns[:, None] == cells.columns))
        direct = np.zeros((count, steps, outputs, cells.rows * len(cells.columns)))
        cell = rows[step, tap] * len(cells.columns) + place
        direct[:, step, :, cell] = (by_taps / embedding.scale[columns])[:, step, :, tap]
        return direct


class _SmootherRun:
    """An input moves a smoother in its own row alone."""

    def __init__(self, group: Smoothers, values: Floats, origin: int) -> None:
        self.group, self.n_columns = group, values.shape[1]
        self.outputs = group.forecast(values, np.array([origin]), len(values) - origin)[:, :, 0]

    def add_jacobian(self, total: Floats, weights: Floats, cells: Cells) -> None:
        slopes = self.group.transform.slope(self.outputs[:, 0, :, 0])
        gains = weights[:, :, 0] / np.where(self.group.scales[:, None] > 0, slopes, 1)
        effects = self.group.effects[:, cells.columns - self.n_columns]
        rows = np.arange(cells.rows)
        total[rows + cells.first, 0, rows] += (gains.T @ effects)[rows + cells.first]


def run_batch(ensemble: Ensemble, values: Floats, origin: int) -> Floats:
    """The free runs (n_runs, n_steps, n_targets) of several `values` (n_runs, n_rows, ·)."""
    count, rows, width = values.shape
    lagged = [group for group in ensemble.groups if isinstance(group, LagMembers)]
    at_once = 1  # a smoother would read on into the rows of the run before
    if len(lagged) == len(ensemble.groups):
        widest = max(max(len(g.embedding.taps[0]), len(g.networks) * width) for g in lagged)
        at_once = max(1, WORKING_VALUES // (rows * widest))
    points = []
    for first in range(0, count, at_once):
        some = values[first : first + at_once]
        origins = origin + rows * np.arange(len(some))
        points.append(ensemble.vote(some.reshape(-1, width), origins, rows - origin).point)
    return np.concatenate(points)
