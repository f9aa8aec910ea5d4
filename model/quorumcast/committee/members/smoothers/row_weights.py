"""The weights with which smoothers read histories of given lengths.

They depend on no value of a series, so series of one length share them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from quorumcast.basics.arrays import Floats, Ints

MOST_SHARED_ROWS = 3_000  # in weights that are kept for later calls
TRUSTED_FOR = 2  # a slope is carried on for about this many times as long as it was seen


class Settings(NamedTuple):
    """Those fields of `Smoothers` that the weights depend on, in a form that can be hashed."""

    seasons: tuple[int, ...]
    memory: tuple[float, ...]
    drift: tuple[tuple[float, float], ...]


class Phases(NamedTuple):
    """The phases of one season. Phase 0 is the row after the history.

    cycles: (n_members, 1, 1, n_cycles), the weight of each cycle of changes, oldest first
    shares: (n_series, n_members, n_origins, season), one over the weight that a phase has in all
    """

    of_past: Ints
    of_steps: Ints
    cycles: Floats
    shares: Floats


class RowWeights(NamedTuple):
    """The weights of the rows in windows that end at their origins, where time is zero.

    Arrays broadcast against (n_series, n_members, n_origins, ·).

    age, present: for each row; before a history starts, infinity and zero
    changed: for each change, whether both of its rows are present
    powers: (n_changes, 3), the first three powers of a change's time
    slope: from the changes' moments in those to the slope that carries on
    trusted: for each step, the time that the slope is carried on to
    """

    lengths: Floats
    time: Floats
    age: Floats
    present: Floats
    changed: Floats
    mean_change: Floats
    powers: Floats
    slope: Floats
    trusted: Floats
    seasons: tuple[Phases, ...]


def row_weights(lengths: Ints, width: int, steps: int, settings: Settings) -> RowWeights:
    """The weights for histories of these lengths. Small ones are kept for later calls.

    lengths: (n_series, n_origins), the rows of history in windows of `width`.
    """
    if len(lengths) > 1 and (lengths == lengths[0]).all():
        lengths = lengths[:1]
    shared = lengths.size * (width + steps) <= MOST_SHARED_ROWS
    make = _kept_weights if shared else _weights
    return make(tuple(map(tuple, lengths.tolist())), width, steps, settings)


def _weights(
    lengths: tuple[tuple[int, ...], ...], width: int, steps: int, settings: Settings
) -> RowWeights:
    rows = np.array(lengths)[:, None, :, None]
    counts, time = rows.astype(np.float64), np.arange(-width, 0.0)
    age = counts + time
    present = (age >= 0).astype(np.float64)
    mean = 1 / np.maximum(counts - 1, 1)
    # The least-squares slope weighs the change at time t by −6t(n + t) / (n³ − n).
    of_mean, of_least_squares = np.array(settings.drift).T[:, :, None, None]
    bend = of_least_squares * mean * (-6 / (counts * (counts + 1)))
    reach = TRUSTED_FOR * counts
    return RowWeights(
        lengths=counts,
        time=time,
        age=np.where(age < 0, np.inf, age),
        present=present,
        changed=present[..., :-1],
        mean_change=mean * present[..., :-1],
        powers=np.vander(time[1:], 3, increasing=True),
        slope=np.concatenate([of_mean * mean, bend * counts, bend], axis=3),
        trusted=reach * np.tanh(np.arange(1, steps + 1) / reach) - 1,
        seasons=tuple(
            _phases(rows, width, steps, own, settings.memory) for own in settings.seasons
        ),
    )


_kept_weights = lru_cache(maxsize=128)(_weights)


def _phases(rows: Ints, width: int, steps: int, season: int, memory: tuple[float, ...]) -> Phases:
    weights = np.array(memory)[:, None] ** np.arange(-(-width // season))
    shares = np.zeros((len(memory), weights.shape[1] + 1))
    shares[:, 1:] = 1 / weights.cumsum(axis=1)
    cycles_seen = (rows[:, 0] + np.arange(season) - 1) // season
    of_rows = np.arange(-width, steps) % season
    cycles = weights[:, None, None, ::-1].copy()
    return Phases(of_rows[:width], of_rows[width:], cycles, shares[:, cycles_seen].swapaxes(0, 1))
