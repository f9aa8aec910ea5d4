"""Finding the periods that a series repeats with.

A season is a pattern fixed to the clock. A cycle that drifts, such as the sunspots', is not one:
it belongs to the lags. So a period must explain what a short autoregression, a line and the
drivers leave over, by an F test on one mean for each phase.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from quorumcast.basics.arrays import TINY, Bools, Floats, Ints, masked_median
from quorumcast.fitting.prepare.effects import LEAST_RIDGE
from quorumcast.fitting.prepare.periods import (
    PEAKS,
    less_phase_means,
    peak_lags,
    profile_share,
    residual,
    two_cycle_share,
)
from quorumcast.fitting.prepare.training_batch import TrainingBatch

CUSTOMARY = (4, 7, 12, 24, 48, 52, 168, 336)  # in series without dates
MOST_SEASONS = 3
FEWEST_ROWS, MOST_ROWS = 12, 20_000
# The p-value needed by a period that the calendar suggests, a customary one, and any other.
HINTED, USUAL, UNUSUAL = 0.1, 1e-3, 1e-8
LONGEST_LIKELY = 52  # rows, beyond which even the calendar's period is only a customary one
# The share of the detrended variance that a customary period must also explain, and any other.
USUAL_SHARE, UNUSUAL_SHARE = 1 / 6, 0.5
# Beside a season, any other period must explain this share of what is left, in so many cycles:
# holidays a year apart would else pass for the peaks of a long one.
FURTHER_SHARE, FURTHER_CYCLES = 0.25, 5
CYCLES_FOR_MORE = 30  # of the calendar's season, from which others are looked for
REPEATED_DRIVER = 0.95  # the share of a driver's variance, at which a period is its own
MOST_HARMONICS = 4  # a period that divides a season at most this often is part of it
UNEVEN_NOISE = 1.5  # Drivers may make the noise so many times the usual before it is shrunk.
MOST_LAGS, ROWS_PER_LAG, ROWS_PER_FIRST_LAG = 8, 30, 16

Seasons = tuple[int, ...]


def fits(season: int, rows: int) -> bool:
    """Whether `rows` hold two full cycles."""
    return rows >= 2 * season


def find_seasons(batch: TrainingBatch, hints: Seasons, slow: bool = False) -> list[Seasons]:
    """Each series' seasons, from its first target. A controlled plant has only hinted ones.

    slow: whether rows are a week or more apart, so that inputs are no sign of a plant
    """
    if batch.width < FEWEST_ROWS:
        return [()] * len(batch)
    search = _Search(batch)
    driven = np.asarray(search.drivers.any(axis=(1, 2)))
    needs_more = (driven & (not slow)) | search.uneven
    for hint in sorted(hints):
        likely = np.where(
            search.found.any(axis=1) | needs_more | (hint > LONGEST_LIKELY),
            USUAL,
            HINTED,
        )
        search.accept(
            np.full((len(batch), 1), hint),
            np.where(bool(batch.roles.controls), UNUSUAL, likely)[:, None],
        )
    if not batch.roles.controls:
        periods, usual = search.other_periods(() if hints else CUSTOMARY)
        limits = np.where(usual & ~driven[:, None], USUAL, UNUSUAL)
        while periods.any():
            further = ~usual & search.found.any(axis=1, keepdims=True)
            periods *= ~further | (FURTHER_CYCLES * periods <= search.lengths[:, None])
            going = search.accept(periods, limits, np.where(further, FURTHER_SHARE, 0.0))
            going &= np.count_nonzero(search.found, axis=1) < MOST_SEASONS
            divides = search.found[:, None] % np.maximum(periods, 1)[:, :, None] == 0
            periods *= going[:, None] & ~(divides & (search.found[:, None] > 0)).any(axis=2)
            limits[:] = UNUSUAL
    return [_without_harmonics(tuple(own), hints) for own in search.found.tolist()]


@lru_cache(maxsize=256)
def _without_harmonics(found: Seasons, hints: Seasons) -> Seasons:
    def is_harmonic(period: int) -> bool:
        return any(k % period == 0 and 1 < k // period <= MOST_HARMONICS for k in found)

    return tuple(sorted(m for m in found if m and (m in hints or not is_harmonic(m))))


def _with_even_noise(target: Floats, drivers: Floats, present: Bools) -> tuple[Floats, Bools]:
    """The target with its residuals shrunk in the rows where the drivers make them large.

    The F test assumes even noise. Promotions of uneven success would pass for a season wherever two
    good ones fell a cycle apart. Also says in which series most of the noise lay in such rows: a
    profile would copy it, so a season there needs clear evidence.
    """
    design = np.concatenate([present[:, None] * 1.0, drivers], axis=1)
    gram = design @ design.mT + LEAST_RIDGE * np.eye(design.shape[1])

    def fitted(values: Floats) -> Floats:
        return np.asarray((np.linalg.solve(gram, design @ values[..., None]).mT @ design)[:, 0])

    residuals = target - fitted(target)
    sizes = fitted(np.abs(residuals))
    allowed = UNEVEN_NOISE * np.abs(masked_median(sizes, present))[:, None] + TINY
    kept = residuals * allowed / np.maximum(sizes, allowed)
    return target - residuals + kept, 2 * np.vecdot(kept, kept) < np.vecdot(residuals, residuals)


class _Search:
    """The seasons `found` so far, (n_series, ·) with zero for none, and what they leave over."""

    def __init__(self, batch: TrainingBatch) -> None:
        self.present = batch.present[:, -MOST_ROWS:]
        self.lengths = self.present.sum(axis=1)
        mean, deviation = batch.moments
        varies = batch.ranges[:, 0] < batch.ranges[:, 1]
        standard = (batch.values[:, -MOST_ROWS:] - mean[:, None]) / (deviation[:, None] + TINY)
        standard = standard.mT * (varies[:, :, None] & self.present[:, None])
        self.target = standard[:, 0]
        self.drivers = standard[:, 1:] if batch.roles.drivers else standard[:, :0]
        self.uneven = np.zeros(len(batch), dtype=bool)
        if batch.roles.inputs and not batch.roles.controls:
            self.target, self.uneven = _with_even_noise(self.target, self.drivers, self.present)
        self.open = varies[:, 0] & (self.lengths >= FEWEST_ROWS)
        self.table, self.mask = self._regression_table()
        self.found = np.zeros((len(batch), 0), dtype=np.int64)

    def _regression_table(self) -> tuple[Floats, Bools]:
        """Rows of the target's lags, the drivers' lags and time, with the target last."""
        width, n_drivers = self.target.shape[1], self.drivers.shape[1]
        order = min(max(width // ROWS_PER_LAG, min(width // ROWS_PER_FIRST_LAG, 3), 1), MOST_LAGS)
        rows = np.arange(order, width)
        driver_order = min(order, len(rows) // (MOST_LAGS * max(n_drivers, 1)))
        columns = [self.target[:, rows - np.arange(1, order + 1)[:, None]]]
        columns += [self.drivers[:, :, rows - lag] for lag in range(driver_order + 1)]
        target = self.target[:, None, order:]
        table = np.concatenate([*columns, 0 * target + rows / width, target], axis=1)
        mask = self.present[:, :-order]
        return less_phase_means(table, mask, 1), mask

    def accept(self, periods: Ints, limits: Floats, least_share: Floats | float = 0.0) -> Bools:
        """Give each series the best of its `periods` that pass, and say which had one."""
        tried = (periods > 1) & (2 * periods <= self.lengths[:, None]) & self.open[:, None]
        statistics, best = np.zeros(periods.shape), np.zeros(len(periods), dtype=np.int64)
        if tried.any():
            series, period = tried.nonzero()[0], periods[tried]
            left = less_phase_means(self.table[series], self.mask[series], period)
            statistic, p_value, share = self._f_test(series, period, left)
            passed = (p_value < limits[tried]) & (
                share >= np.broadcast_to(least_share, tried.shape)[tried]
            )
            statistics[tried] = statistic * passed
            chosen = passed & (statistics.argmax(axis=1)[series] == tried.nonzero()[1])
            best[series[chosen]], self.table[series[chosen]] = period[chosen], left[chosen]
        self.found = np.column_stack([self.found, best])
        return best > 0

    def _f_test(self, series: Ints, period: Ints, left: Floats) -> tuple[Floats, Floats, Floats]:
        """The statistic, its p-value, and the share of the variance that the period explains."""
        found = self.found[series]
        added = period - found.max(
            axis=1, where=period[:, None] % np.maximum(found, 1) == 0, initial=1
        )
        freedom = (
            self.mask[series].sum(axis=1) - self.table[series].any(axis=2).sum(axis=1) - period
        )
        testable = (freedom > 1) & (added > 0)
        added = np.maximum(added, 1)
        freedom = np.maximum(freedom, 1)
        gain = np.maximum(residual(self.table[series]) / residual(left) - 1, 0) * testable
        statistic = gain * freedom / added
        share = np.maximum(1 - (1 + added / freedom) / (1 + gain), 0)
        return statistic, special.fdtrc(added, freedom, statistic), share

    def other_periods(self, customary: Seasons) -> tuple[Ints, Bools]:
        """The periods worth a test, (n_series, ·) with zero for none, and which are customary."""
        wanted = self.open & (self.lengths >= CYCLES_FOR_MORE * self.found.max(axis=1, initial=0))
        periods = np.zeros((len(wanted), len(customary) + 2 * PEAKS), dtype=np.int64)
        usual = np.broadcast_to(np.arange(periods.shape[1]) < len(customary), periods.shape)
        if wanted.any():
            peaks = peak_lags(self.target[wanted], self.present[wanted])
            peaks[np.isin(peaks, customary)] = 0
            periods[wanted, : len(customary)] = customary
            periods[wanted, -peaks.shape[1] :] = peaks
            tried = (periods > 0) & (2 * periods <= self.lengths[:, None])
            shares = self._explained(self.target, periods, tried)
            # Two cycles are too few for a moving average, so their changes are compared.
            for series, place in np.argwhere(usual & (2 * periods == self.lengths[:, None])):
                shares[series, place] = two_cycle_share(self.target[series], periods[series, place])
            periods *= shares > np.where(usual, USUAL_SHARE, UNUSUAL_SHARE)
            # An output that repeats because its excitation does has no season of its own.
            for driver in self.drivers.swapaxes(0, 1):
                periods *= self._explained(driver, periods, periods > 0) < REPEATED_DRIVER
        return periods, usual

    def _explained(self, column: Floats, periods: Ints, tried: Bools) -> Floats:
        shares, series = np.zeros(periods.shape), tried.nonzero()[0]
        if len(series):
            shares[tried] = profile_share(column[series], self.present[series], periods[tried])
        return shares
