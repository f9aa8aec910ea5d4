"""Zeros that are no demand: before a launch, when closed, in a stock-out, and after the end."""

from typing import NamedTuple

import numpy as np
from scipy import special

from quorumcast.basics.arrays import Bools, Floats, Ints
from quorumcast.committee.batch import by_cycle, pick
from quorumcast.committee.cleaning.usual import ROUNDING

# Zeros are no ordinary demand if, at the rate of the other zeros, they had less than this chance.
IMPROBABLE = 1e-3
SALES_PER_TRIAL = 10  # That chance is for a run which begins within so many sales.
CLOSED_CYCLES, CLOSED_SHARE = 8, 0.75  # A phase is closed if it is zero in this share of so many.
# It has newly closed if it is zero in all of so many. Christmas and New Year's Day make two.
NEWLY_CLOSED_CYCLES = 3
UNLIKELY = 0.03  # For zeros that keep to one phase, this chance is low enough.
MIN_LAUNCH_SALES = 2  # A single sale after many zeros is rare demand, not a launch.
UNBROKEN_SALES = 4  # After so many sales without a zero, any zeros before them were no chance.
MIN_SALES = 6  # With fewer sales than this, a run of zeros is ordinary intermittent demand.
STILL_OUT = 0.3  # The chance that a short run of zeros at the end goes on.
SAME_LENGTH = 0.8  # An earlier run is a precedent if it had this share of the present one's length.
# The chance that a long run returns, if no other year has shown its dates.
UNCONFIRMED_SEASON = 0.4
PATIENCE_PARTS = 3  # An anniversary is met within one in so many parts of the patience.
OVERDUE_PATIENCES = 1.5  # A season that opens so much later than last year may well never open.
YEARS_ASKED = 3  # So many earlier years say whether a step lies in the off-season.
MONTHS, WEEKS = 12, 52
FEW_UNITS, OFTEN = 2.5, 0.25  # A series is a slow seller if this share of its sales is so small.
# A first sale that is this many times the median of the next few filled the shelves.
PIPELINE_FILL, SALES_AFTER_FILL = 3.0, 3


class Lifecycle(NamedTuple):
    """Why each zero in a batch of histories is zero, and the chance of more.

    closed: (n_series, n_rows), zeros that a season or an input foretold
    out: likewise, other rows that show no demand: those before the launch, and stock-outs
    dormant: likewise, those of both kinds that lie in a long run
    launch: (n_series,), the first row that shows demand
    ended: (n_series,), the length of the run at the end, if it is too long for a stock-out
    closed_ahead: (n_series, n_steps), the chance that a step is closed
    out_ahead: likewise, the chance that the run of zeros at the end goes on
    """

    closed: Bools
    out: Bools
    dormant: Bools
    launch: Ints
    ended: Ints
    closed_ahead: Floats
    out_ahead: Floats


class Cycles(NamedTuple):
    """The rows of a season and of a year (0 if unknown), and those after which a change lasts."""

    season: int
    year: float
    patience: int

    @property
    def opening_cycle(self) -> int:
        """The rows after which opening times repeat. Without a season, that is a week or a year."""
        if self.season > 1:
            return self.season
        return max(round(self.year if self.year <= MONTHS else self.year / WEEKS), 1)


def read_lifecycle(target: Floats, seen: Bools, shut: Bools, cycles: Cycles) -> Lifecycle:
    """Work out why each zero is zero, and how likely more are.

    target, seen: (n_series, n_rows). shut: the rows and the steps that an input closes.
    """
    width, steps = target.shape[1], np.arange(1, shut.shape[1] - target.shape[1] + 1)
    zeros = (target == 0) & seen & (target.min(axis=1, keepdims=True) == 0)
    if not zeros.any():
        first, by_input = seen.argmax(axis=1), shut[:, width:].astype(np.float64)
        return Lifecycle(zeros, zeros, zeros, first, 0 * first, by_input, 0 * by_input)
    launch = launch_of(target, seen)
    selling = seen & (np.arange(width) >= launch[:, None])
    season = cycles.opening_cycle
    by_phase = _closed_phases(zeros, selling & ~shut[:, :width], season)
    foretold = np.maximum(shut, by_phase[:, np.arange(-width, len(steps)) % season])
    closed = zeros & selling & (foretold[:, :width] > 0)
    runs = _Runs(zeros & selling & ~closed, selling & ~zeros)
    out = runs.improbable(target)
    off_season, returning = _off_season(runs, out, closed, selling, cycles, len(steps))
    out &= ~off_season
    long = out & (runs.lengths >= cycles.patience)
    last, earlier = ((runs.lengths * out * part).max(axis=1) for part in (runs.last, ~runs.last))
    by_relapse = _chance_of_a_new_run(long & ~runs.last, earlier, selling, steps)
    return Lifecycle(
        closed=closed | off_season,
        out=out | (seen & ~selling),
        dormant=long | off_season | (seen & ~selling),
        launch=launch,
        ended=last * (last >= cycles.patience),
        closed_ahead=np.maximum(np.maximum(foretold[:, width:], returning), by_relapse),
        out_ahead=np.maximum(
            _goes_on(last[:, None], earlier[:, None], steps, cycles.patience),
            _stays_shut(runs, off_season, cycles)[:, None],
        ),
    )


def launch_of(target: Floats, seen: Bools) -> Ints:
    """Each series' first ordinary sale, if more zeros lead up to it than its later ones explain."""
    sold, start = seen & (target != 0), seen.argmax(axis=1)
    first, sales = sold.argmax(axis=1), sold.sum(axis=1)
    runs = _Runs(seen & ~sold & (np.arange(sold.shape[1]) > first[:, None]), sold)
    # The first sale was picked for being one, and zeros at the end may be the end.
    ends = runs.idle[:, -1] & (sales >= MIN_SALES)
    rate = _rate(runs.count - ends, sales - 1 - (~runs.idle[:, -1] | ends))
    improbable = (first - start) * np.log(rate) < np.log(IMPROBABLE)
    unbroken = (runs.count == ends) & (sales >= UNBROKEN_SALES) & (first > start)
    launched = (improbable | unbroken) & (sales >= MIN_LAUNCH_SALES) & (target.min(axis=1) >= 0)
    following = first[:, None] + np.arange(1, SALES_AFTER_FILL + 1)
    usual = pick(target, np.minimum(following, sold.shape[1] - 1))
    filled = (pick(target, first) > PIPELINE_FILL * np.median(usual, axis=1)) & (
        usual.min(axis=1) > 0
    )
    return np.asarray(np.where(launched, first + (filled & (sales > MIN_LAUNCH_SALES)), start))


def grain_of(target: Floats, sold: Bools) -> Floats:
    """Each series' least unit of sale, such as a piece or a box."""
    gaps = np.diff(np.sort(target * sold, axis=1), prepend=0)
    real = gaps > ROUNDING * gaps.max(axis=1, keepdims=True)
    return np.asarray(gaps.min(axis=1, where=real, initial=np.inf))


class _Runs:
    """The runs of `idle` rows between those that `sold`. Other rows do not break a run.

    lengths, last: (n_series, n_rows), the length of each row's run, and whether no sale follows it
    count: (n_series,), the number of runs
    """

    def __init__(self, idle: Bools, sold: Bools) -> None:
        self.idle, self.sold, sales_before = idle, sold, sold.cumsum(axis=1)
        self._ids = sales_before + (idle.shape[1] + 1) * np.arange(len(idle))[:, None]
        self.lengths, self.last = self.total(idle), sales_before == sales_before[:, -1:]
        self.count = np.rint((idle / np.maximum(self.lengths, 1)).sum(axis=1)).astype(np.int64)

    def total(self, rows: Bools) -> Ints:
        """For each row, how many of these `rows` its run holds."""
        counts = np.bincount(self._ids[rows], minlength=self._ids[-1, -1] + 1)
        return np.asarray(counts[self._ids])

    def improbable(self, target: Floats) -> Bools:
        """The rows of runs that are too long for chance.

        Zeros come by chance as often as a sale is followed by one. Where sales are often a few
        units, a slow spell can be all zeros. There the share of zeros outside the run counts too,
        and a run that has ended must be far less likely.
        """
        sales, idle = (each.sum(axis=1, keepdims=True) for each in (self.sold, self.idle))
        starts = _rate(np.maximum(self.count[:, None] - 1, 0), sales)
        share = _rate(idle - self.lengths, idle - self.lengths + sales)
        few = self.sold & (target <= FEW_UNITS * grain_of(target, self.sold)[:, None])
        slow = np.minimum(few.sum(axis=1, keepdims=True) / np.maximum(OFTEN * sales, 1), 1)
        rate = starts + slow * np.maximum(share - starts, 0)
        limit = np.log(IMPROBABLE / np.maximum(sales / SALES_PER_TRIAL, 1)) * (
            1 + slow * ~self.last
        )
        judged = (sales >= MIN_SALES) | (sales == 0)
        return np.asarray(self.idle & (self.lengths * np.log(rate) < limit) & judged)


def _rate(zeros: Ints, rows: Ints) -> Floats:
    """The share of zeros, a standard error too high: one from few rows must prove little."""
    return np.asarray(np.minimum((zeros + 0.5 + np.sqrt(zeros)) / (np.maximum(rows, 0) + 1), 1))


def _closed_phases(zeros: Bools, open_rows: Bools, season: int) -> Floats:
    """(n_series, season): the chance that each phase is closed. Phase 0 is the next row."""
    if season == 1:
        return np.zeros((len(zeros), 1))
    rows, idle_rows = by_cycle(open_rows, season), by_cycle(zeros & open_rows, season)
    selling = (rows - idle_rows).max(axis=2, keepdims=True) > 0
    age = selling[:, ::-1].cumsum(axis=1)[:, ::-1]
    seen, idle = (
        (each * (selling & (age <= CLOSED_CYCLES))).sum(axis=1) for each in (rows, idle_rows)
    )
    closed = (idle >= CLOSED_SHARE * seen) & (idle > 1)
    closed &= _stands_out(idle * closed, seen * closed, idle, seen)
    lately = (idle_rows * (age <= NEWLY_CLOSED_CYCLES) * selling).sum(axis=1)
    lately *= (lately == NEWLY_CLOSED_CYCLES) & ~closed
    newly = (lately > 0) & _stands_out(lately, lately, idle * ~closed, seen * ~closed)
    return np.asarray(closed * idle / np.maximum(seen, 1) + CLOSED_SHARE * newly)


def _stands_out(zeros: Floats, rows: Floats, all_zeros: Floats, all_rows: Floats) -> Bools:
    """(n_series, 1): whether some rows are zero more often than the rest. Counts are by phase.

    It is a likelihood-ratio test of two rates against one, which pays for the choice of the phases.
    """
    season, chosen = rows.shape[1], np.count_nonzero(rows, axis=1)
    choices = -np.log(season + 1) - special.betaln(season - chosen + 1, chosen + 1)
    ratio = _log_likelihood(zeros, rows) + _log_likelihood(all_zeros - zeros, all_rows - rows)
    ratio -= _log_likelihood(all_zeros, all_rows) + choices
    return np.asarray(ratio > -np.log(UNLIKELY))[:, None]


def _log_likelihood(zeros: Floats, rows: Floats) -> Floats:
    """(n_series,): of so many zeros among so many rows, all at their own rate."""
    idle, total = zeros.sum(axis=1), np.maximum(rows.sum(axis=1), 1)
    rate = idle / total
    return np.asarray(special.xlogy(idle, rate) + special.xlog1py(total - idle, -rate))


def _off_season(
    runs: _Runs, out: Bools, closed: Bools, selling: Bools, cycles: Cycles, steps: int
) -> tuple[Bools, Floats]:
    """The runs that also came in another year, and each step's chance of lying in one."""
    count, width = out.shape
    lag = round(cycles.year)
    if not (0 < lag < width and out.any()):
        return np.zeros_like(out), np.zeros((count, steps))

    def in_other_years(rows: Bools) -> Ints:
        found = np.zeros_like(rows)
        found[:, lag:] = rows[:, :-lag]
        found[:, :-lag] |= rows[:, lag:]
        return runs.total(found & out)

    compared, matched = in_other_years(selling), in_other_years(out | closed)
    seasonal = out & (2 * matched > compared) & (matched >= np.minimum(compared, cycles.patience))
    seasonal &= runs.lengths < lag  # A longer run would be its own precedent.
    # A run that has outlasted last year's by far is more likely an end.
    seasonal &= ~runs.last | (runs.lengths - matched < np.maximum(cycles.patience, matched // 4))
    alone = out & (compared == 0) & (runs.lengths >= cycles.patience) & ~runs.last
    seasonal |= alone & _ends_a_year_after_launch(runs, selling, cycles)
    alone &= ~seasonal
    chances = seasonal + UNCONFIRMED_SEASON * alone
    years = np.arange(steps) // cycles.year + np.arange(1, YEARS_ASKED + 1)[:, None]
    then = width + np.arange(steps) - np.rint(years * cycles.year).astype(np.int64)
    then, inside = then.clip(0, width - 1), then >= 0
    # Rows that were closed for another reason, such as Sundays, say nothing of the season.
    told = (runs.idle | runs.sold)[:, then] & inside
    return seasonal, (chances[:, then] * told).sum(axis=1) / np.maximum(told.sum(axis=1), 1)


def _ends_a_year_after_launch(runs: _Runs, selling: Bools, cycles: Cycles) -> Bools:
    """The rows of a run that ends on the launch's anniversary, which was then a season's start."""
    launch, slack = selling.argmax(axis=1)[:, None], cycles.patience // PATIENCE_PARTS
    since = np.arange(selling.shape[1]) - launch - round(cycles.year)
    early, late = (runs.total(runs.idle & (since == row)) for row in (-slack - 1, slack))
    return np.asarray((early > 0) & (late == 0))


def _stays_shut(runs: _Runs, off_season: Bools, cycles: Cycles) -> Floats:
    """(n_series,): the chance that a series has ended, if it is late to open for its season."""
    lag, waiting = round(cycles.year), off_season & runs.last
    if not waiting.any():
        return np.zeros(len(waiting))
    was_shut = (waiting[:, lag:] & off_season[:, :-lag])[:, ::-1].cumsum(axis=1)[:, ::-1] > 0
    overdue = (waiting[:, lag:] & runs.sold[:, :-lag] & ~was_shut).sum(axis=1)
    return np.asarray(overdue**2 / (overdue**2 + (OVERDUE_PATIENCES * cycles.patience) ** 2))


def _chance_of_a_new_run(long_runs: Bools, longest: Ints, selling: Bools, steps: Ints) -> Floats:
    """The chance of lying in a new long run, in a series that has had more than one."""
    share = (long_runs.sum(axis=1) - longest).clip(0) / np.maximum(selling.sum(axis=1), 1)
    return np.asarray(share[:, None] * np.minimum(steps / np.maximum(longest, 1)[:, None], 1))


def _goes_on(last: Ints, earlier: Ints, steps: Ints, patience: int) -> Floats:
    """The chance that a run of `last` zeros goes on, after one of `earlier` that ended."""
    lasting = 1 - STILL_OUT * (patience / np.maximum(last, patience)) ** 2
    outlived = (earlier >= SAME_LENGTH * last) & (last + steps > earlier)
    passing = STILL_OUT * np.minimum((last + 1) / steps, 1)
    return np.asarray(np.where((last >= patience) & ~outlived, lasting, passing) * (last > 0))
