"""The weights with which smoothers read histories of given lengths.

They depend on no value of a series, so series of one length share them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from quorumcast.arrays import Floats, Ints

WILD = 5.0  # mean absolute changes, beyond which a change is cut off
MOST_SHARED_ROWS = 3_000


class Habits(NamedTuple):
    """Those fields of `Smoothers` that a frame depends on, in a form that can be hashed."""

    seasons: tuple[int, ...]
    memory: tuple[float, ...]
    drift: tuple[tuple[float, float], ...]


class Phases(NamedTuple):
    """One season. Phase 0 is the row after the history.

    changes: (season, n_cycles), which change leads into each phase of each cycle
    weights: (n_members, n_origins, season, n_cycles), from those changes to their mean
    """

    of_past: Ints
    of_steps: Ints
    changes: Ints
    weights: Floats


class Frame(NamedTuple):
    """Histories aligned at their ends. Time is zero at the first step.

    age, present: (n_origins, n_rows); before a history starts, infinity and zero
    wild: (n_origins, n_rows − 1), from the changes' sizes to the limit on a change
    slope: (n_members, n_origins, n_rows − 1), from the changes to the slope that carries on
    trusted: (n_origins, n_steps), the time that it is carried on to
    """

    lengths: Floats
    time: Floats
    age: Floats
    present: Floats
    wild: Floats
    slope: Floats
    trusted: Floats
    seasons: tuple[Phases, ...]


def frame_for(lengths: tuple[int, ...], steps: int, habits: Habits) -> Frame:
    shared = len(lengths) * (max(lengths) + steps) <= MOST_SHARED_ROWS
    return (_shared_frame if shared else _frame)(lengths, steps, habits)


def _frame(lengths: tuple[int, ...], steps: int, habits: Habits) -> Frame:
    counts = np.array(lengths, dtype=np.float64)[:, None]
    time = np.arange(-max(lengths), 0.0)
    age = counts + time
    changed = age[:, 1:] > 0
    mean = changed / np.maximum(counts - 1, 1)
    least_squares = mean * (age[:, 1:] * time[1:]) * (-6 / (counts * (counts + 1)))
    of_mean, of_least_squares = np.array(habits.drift).T[:, :, None, None]
    return Frame(
        lengths=counts,
        time=time,
        age=np.where(age < 0, np.inf, age),
        present=(age >= 0).astype(np.float64),
        wild=WILD * mean,
        slope=of_mean * mean + of_least_squares * least_squares,
        # A slope is trusted for about twice as long as it was seen.
        trusted=2 * counts * np.tanh(np.arange(1, steps + 1) / (2 * counts)) - 1,
        seasons=tuple(_phases(lengths, steps, season, habits.memory) for season in habits.seasons),
    )


_shared_frame = lru_cache(maxsize=128)(_frame)


def _phases(lengths: tuple[int, ...], steps: int, season: int, memory: tuple[float, ...]) -> Phases:
    width = max(lengths)
    cycles = np.arange(1, -(-width // season) + 1)
    times = np.arange(season)[:, None] - season * cycles
    known = times > -np.array(lengths)[:, None, None]
    weights = known * np.array(memory)[:, None, None, None] ** (cycles - 1)
    weights /= (weights @ np.ones(len(cycles)) + 1e-300)[..., None]
    of_rows = np.arange(-width, steps) % season
    return Phases(of_rows[:width], of_rows[width:], np.maximum(times + width - 1, 0), weights)
