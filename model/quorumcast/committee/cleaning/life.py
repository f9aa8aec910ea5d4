"""Zeros that are no demand: before a launch, on closed days, in a stock-out, and after the end."""

from typing import NamedTuple

import numpy as np
from scipy import special

from quorumcast.arrays import Bools, Floats, Ints
from quorumcast.committee.batch import by_cycle

# Zeros are no ordinary demand if, at the rate of the other zeros, they had less than this chance.
IMPROBABLE = 1e-3
CLOSED_CYCLES, CLOSED_SHARE = 8, 0.75  # a phase is closed if zero in this share of its last cycles
UNLIKELY = 0.01  # which is enough for zeros that keep to one phase
SALES_PER_PLACE = 10  # the chance above is for a run that begins within so many sales
FEWEST_SALES = 2  # that show a launch, and not just rare demand
SHOW_A_LIFE = 6  # sales, with fewer of which no run of zeros is a stock-out or an end
STILL_OUT = 0.3  # the chance that a short run of zeros at the end goes on
SAME_LENGTH = 0.8  # of the present run, for an earlier one that ended to be a precedent


class Life(NamedTuple):
    """
    closed: (n_series, n_rows), zeros that the season or an input foretold
    out: likewise, runs of zeros that are no ordinary demand, with those before the launch
    launch: (n_series,), the first row after those
    ended: (n_series,), the length of the run at the end, if it has lasted too long for a stock-out
    zero: (n_series, n_steps), the chance that a step ahead is closed or out
    """

    closed: Bools
    out: Bools
    launch: Ints
    ended: Ints
    zero: Floats


def read_life(zeros: Bools, present: Bools, shut: Bools, season: int, patience: int) -> Life:
    """zeros, present: (n_series, n_rows). shut: the rows, and then the steps, that an input closes.

    patience: the rows from which a run of zeros at the end is more likely to last than not
    """
    width = zeros.shape[1]
    launch = launch_of(zeros, present)
    selling = np.arange(width) >= launch[:, None]
    by_phase = _closed_phases(zeros, selling & ~shut[:, :width], season)
    foretold = np.maximum(shut, by_phase[:, np.arange(-width, shut.shape[1] - width) % season])
    closed = zeros & selling & (foretold[:, :width] > 0)
    open_rows, idle = selling & ~closed, zeros & selling & ~closed
    runs = _run_lengths(idle, selling & ~zeros)
    out = idle & (
        runs * _log_rate(idle, open_rows, runs) < np.log(IMPROBABLE / _places(zeros, open_rows))
    )
    sales = (present & ~zeros).sum(axis=1, keepdims=True)
    out &= (sales >= SHOW_A_LIFE) | (sales == 0)
    at_end = ~np.logical_or.accumulate((selling & ~zeros)[:, ::-1], axis=1)[:, ::-1]
    last, earlier = ((runs * out * part).max(axis=1) for part in (at_end, ~at_end))
    goes_on = _goes_on(
        last[:, None], earlier[:, None], np.arange(1, shut.shape[1] - width + 1), patience
    )
    zero = np.maximum(foretold[:, width:], goes_on)
    return Life(closed, out | (present & ~selling), launch, last * (last >= patience), zero)


def launch_of(zeros: Bools, present: Bools) -> Ints:
    """Each series' first sale, if more zeros lead up to it than its later ones explain."""
    sold, start = present & ~zeros, present.argmax(axis=1)
    first, sales = sold.argmax(axis=1), sold.sum(axis=1)
    rows = zeros.shape[1] - sold[:, ::-1].argmax(axis=1) * (sales >= SHOW_A_LIFE) - first
    # The first and the last sale were picked for being sales.
    rate = _rate(rows - sales, np.maximum(rows - 2, 0))
    improbable = (first - start) * np.log(rate) < np.log(IMPROBABLE)
    clear = (sales == rows) & (rate < IMPROBABLE**0.5)
    return np.asarray(np.where((improbable | clear) & (sales >= FEWEST_SALES), first, start))


def _closed_phases(zeros: Bools, open_rows: Bools, season: int) -> Floats:
    """(n_series, season): the share of zeros in each closed phase. Phase 0 is the next row."""
    if season == 1:
        return np.zeros((len(zeros), 1))
    seen, idle = (
        by_cycle(each, season)[:, -CLOSED_CYCLES:].sum(axis=1)
        for each in (open_rows, zeros & open_rows)
    )
    mostly = (idle >= CLOSED_SHARE * seen) & (idle > 1)
    rate = ((idle * ~mostly).sum(axis=1) + 0.5) / ((seen * ~mostly).sum(axis=1) + 1)
    chance = special.bdtrc(idle - 1, seen.astype(np.int64), rate[:, None]) * season
    closed = mostly & (chance < UNLIKELY) & ((seen - idle) * ~mostly).any(axis=1, keepdims=True)
    return np.asarray(closed * idle / np.maximum(seen, 1))


def _run_lengths(idle: Bools, sold: Bools) -> Ints:
    """For each row, the idle ones between the sales on either side of it."""
    count = idle.cumsum(axis=1)
    before = np.maximum.accumulate(count * sold, axis=1)
    after = np.minimum.accumulate(np.where(sold, count, count[:, -1:])[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(after - before)


def _log_rate(idle: Bools, open_rows: Bools, runs: Ints) -> Floats:
    """For each row, the log of the share of idle rows outside its own run."""
    others, rows = (each.sum(axis=1, keepdims=True) - runs for each in (idle, open_rows))
    return np.asarray(np.log(_rate(others, rows)))


def _rate(zeros: Ints, rows: Ints) -> Floats:
    """The share of zeros, a standard error too high: one from few rows must prove little."""
    return np.asarray(np.minimum((zeros + 0.5 + np.sqrt(zeros)) / (rows + 1), 1))


def _places(zeros: Bools, open_rows: Bools) -> Floats:
    """A run may have begun at any sale, which makes it that much less surprising."""
    return np.asarray(
        np.maximum((open_rows & ~zeros).sum(axis=1, keepdims=True) / SALES_PER_PLACE, 1)
    )


def _goes_on(last: Ints, earlier: Ints, steps: Ints, patience: int) -> Floats:
    """The chance that a run of `last` zeros goes on, after one of `earlier` that ended."""
    lasting = 1 - STILL_OUT * (patience / np.maximum(last, patience)) ** 2
    outlived = (earlier >= SAME_LENGTH * last) & (last + steps > earlier)
    passing = STILL_OUT * np.minimum((last + 1) / steps, 1)
    return np.asarray(np.where((last >= patience) & ~outlived, lasting, passing) * (last > 0))
