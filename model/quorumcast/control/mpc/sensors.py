"""Measurements that the observer must not believe: spikes, and those of a frozen sensor.

Both are judged anew at every call. So a jump that lasts is believed from its first row once it has
lasted, and all of a frozen stretch is dropped once it has been recognised.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.control.mpc.prediction import step_responses
from quorumcast.control.plant.plant import Plant

NEIGHBOURS = 5  # rows around a measurement: so a spike is one or two rows long
# A spike lies further from its neighbours' median than so many standard deviations of the noise,
# plus so many of their median deviations, plus this share of the target's standard deviation.
SPIKE_NOISE, SPIKE_SPREAD, SPIKE_SHARE = 5.0, 3.0, 0.01
# A sensor is frozen if it repeats itself for so many rows, while the controls should have moved it
# by so many standard deviations of its noise, within these shares of the target's.
FROZEN_ROWS, FROZEN_NOISE, FROZEN_SHARES = 8, 10.0, (0.02, 0.25)
BLIND_ROWS = 400  # for which the observer reaches back to a sensor's last good rows


class Screened(NamedTuple):
    """Each (n_rows, n_targets)."""

    spikes: Bools
    frozen: Bools


@dataclass(frozen=True)
class Sensors:
    """rows: the most that a history has"""

    plant: Plant
    rows: int

    @cached_property
    def gates(self) -> Floats:
        return SPIKE_NOISE * self.plant.noise + SPIKE_SHARE * self._scale

    @cached_property
    def stirs(self) -> Floats:
        """The movement that each sensor cannot miss."""
        return np.asarray(
            np.clip(FROZEN_NOISE * self.plant.noise, *np.outer(FROZEN_SHARES, self._scale))
        )

    @cached_property
    def responses(self) -> Floats:
        """(n_rows, n_targets, n_controls), to a step in the row before the first."""
        return step_responses(self.plant, self.plant.points[0], self.rows)

    @property
    def _scale(self) -> Floats:
        return self.plant.scale[: len(self.plant.noise)]

    def screen(self, values: Floats) -> Screened:
        """values: (n_rows, n_columns), with NaN only in the outputs."""
        found = Screened(*np.zeros((2, len(values), len(self.gates)), dtype=bool))
        for target, column in enumerate(values.T[: len(self.gates)]):
            rows = np.flatnonzero(~np.isnan(column))
            for run in _repeats(column[rows]):
                found.frozen[rows[run], target] = self._stirred(values, rows[run], target)
            rows = rows[~found.frozen[rows, target]]
            found.spikes[rows, target] = _spikes(column[rows], self.gates[target])
        return found

    def _stirred(self, values: Floats, rows: Ints, target: int) -> bool:
        """Whether the moves that acted during these rows should have shown in them."""
        first = max(int(rows[0]) - self.plant.dynamics.depth, 0)
        moves = np.diff(values[first : rows[-1], self.plant.controls], axis=0)
        if not moves.any():
            return False
        expected = np.zeros(len(moves) + 2)
        for own, response in zip(moves.T, self.responses[: len(moves), target].T, strict=True):
            expected[2:] += np.convolve(own, response)[: len(moves)]
        return bool(np.ptp(expected[rows[0] - first :]) > self.stirs[target])


def _repeats(values: Floats) -> list[slice]:
    ends = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])
    return [
        slice(ends[at], ends[at + 1]) for at in np.flatnonzero(ends[1:] - ends[:-1] >= FROZEN_ROWS)
    ]


def _spikes(values: Floats, gate: float) -> Bools:
    """Hampel's test. At either end, the neighbours are all on one side."""
    if len(values) < NEIGHBOURS:
        return np.zeros(len(values), dtype=bool)
    middle = NEIGHBOURS // 2
    first = np.minimum(np.maximum(np.arange(len(values)) - middle, 0), len(values) - NEIGHBOURS)
    around = np.sort(values[first[:, None] + np.arange(NEIGHBOURS)])
    spread = np.sort(np.abs(around - around[:, middle, None]))[:, middle]
    return np.asarray(np.abs(values - around[:, middle]) > gate + SPIKE_SPREAD * spread)
