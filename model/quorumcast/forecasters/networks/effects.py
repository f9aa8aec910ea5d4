"""What holidays, days of the month and days of the year add to all series.

A date's evidence is the mean over series of what their level, weekly profile and inputs leave
unexplained. Series share their shocks, so the noise is that between dates, however many series
there are. Effects are fitted one key after another, and each is shrunk by the non-negative garrote
(Breiman, 1995): one Christmas far above the noise is kept nearly whole, and chance is dropped.

A network must not be shown effects that were fitted to the rows that it is to forecast, or it
would trust them too far. So for training each date gets the effects fitted to other months.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy  # It loads `ndimage` at the first use, which a single series seldom makes.

from quorumcast.basics.arrays import TINY, Bools, Floats, Ints
from quorumcast.committee.cleaning.usual import RECURS, ROUNDING
from quorumcast.forecasters.dates import (
    AFTER_FEAST,
    BEFORE_FEAST,
    DAY_OF_MONTH,
    DAY_OF_YEAR,
    EASTER,
    FEAST_DAYS,
    MONTH_END,
    N_AROUND,
)
from quorumcast.forecasters.networks.averages import (
    moving_mean,
    phase_means,
)
from quorumcast.forecasters.networks.coding import MOSTLY_ZERO, NO_EFFECTS
from quorumcast.forecasters.networks.encoding import N_EFFECTS, DateEffects, Encoding
from quorumcast.forecasters.networks.windows import Decomposition, Origins
from quorumcast.forecasters.panel import Panel

LEVEL_DAYS, LEVEL_DATES = 63, 13  # the least that the running level spans
# Folds are quarters, five in turn, so that a date and its like in the next years are in others.
FOLD_DAYS, N_FOLDS, MARGIN_DAYS = 91, 5, 7
MOST_RUNS = 8  # So many runs of dates, such as the week before Christmas, get one effect each.
ONE_DEVIATION = 0.68  # This quantile of a normal variable's size is its standard deviation.
LEAST_NOISE = 0.1  # The noise is at least this share of the mean size, if most dates show nothing.
MOST_CORRELATED = 0.9  # The noise of successive days is taken to correlate by at most this.
FEAST_RUNS, FEAST_THRESHOLD = 3, 7.0  # on each side of a feast; the t that a run must pass
VALUES_AT_ONCE = 200_000


@dataclass(frozen=True)
class _Factor:
    """A column of keys; how many neighbouring keys are pooled; the t that an effect must pass.

    whole: whether the clearest runs of keys get one effect each, which keeps their edges sharp
    """

    column: int
    threshold: float
    width: int = 1
    whole: bool = False


_FACTORS = (
    *(_Factor(offset, 1.5 if offset == 0 else 2.5) for offset in range(N_AROUND)),
    *(_Factor(N_AROUND + offset, 2.0 if offset == 0 else 2.5) for offset in range(N_AROUND)),
    _Factor(EASTER, 3.0),
    _Factor(MONTH_END, 2.5),
    _Factor(DAY_OF_MONTH, 2.5, 3),
    _Factor(DAY_OF_MONTH, 2.5),
    _Factor(DAY_OF_YEAR, 8.0, 7, whole=True),
    _Factor(DAY_OF_YEAR, 3.0, 7),
    _Factor(DAY_OF_YEAR, 3.2),
)


def fit_effects(
    panel: Panel, encoding: Encoding, limits: Ints
) -> tuple[DateEffects, DateEffects, Floats]:
    """The effects from all rows, from those before `limits`, and by date from other folds."""
    unseen = np.zeros((N_EFFECTS, len(panel.dates.day)))
    if not panel.dates.keys.any():
        return NO_EFFECTS, NO_EFFECTS, unseen
    evidence = _Evidence.of(panel, encoding)
    if len(evidence.day) < 2 * LEVEL_DATES:
        return NO_EFFECTS, NO_EFFECTS, unseen
    last = evidence.day.max()

    def fold(day: Ints) -> Ints:
        return np.asarray((last - day).clip(0) // FOLD_DAYS % N_FOLDS)

    near = [fold(evidence.day + shift) for shift in (-MARGIN_DAYS, MARGIN_DAYS)]
    for index in range(N_FOLDS):
        own = fold(panel.dates.day) == index
        others = evidence.fit((near[0] != index) & (near[1] != index))
        unseen[:, own] = others.at(panel.dates.keys[own])
    held_out = np.median(panel.dates.day[panel.date[limits]])
    return evidence.fit(evidence.day <= last), evidence.fit(evidence.day < held_out), unseen


@dataclass(frozen=True)
class _Evidence:
    """One row for each day and set of holidays. `noise` is each row's standard deviation."""

    day: Ints
    keys: Ints
    values: Floats
    noise: Floats
    memory: float  # how many days' noise is as one

    @classmethod
    def of(cls, panel: Panel, encoding: Encoding) -> "_Evidence":
        dates, (total, count) = panel.dates, _unexplained(panel, encoding)
        used = np.flatnonzero(count[1:] > 0) + 1
        marks = np.stack([dates.day[used], dates.keys[used, N_AROUND : 2 * N_AROUND].sum(axis=1)])
        _, first, which = np.unique(marks, axis=1, return_index=True, return_inverse=True)
        day, keys = dates.day[used[first]], dates.keys[used[first]]
        count = np.bincount(which, count[used]).astype(np.float64)
        values = np.bincount(which, total[used]) / count
        if len(day) < 2 * LEVEL_DATES:
            return cls(day, keys, values, np.ones(len(day)), 1.0)
        width = max(LEVEL_DATES, int(LEVEL_DAYS * len(day) / (np.ptp(day) + 1))) | 1
        values = values - scipy.ndimage.median_filter(values, width, mode="reflect")
        few = np.sqrt(np.maximum(np.median(count) / count, 1))
        sizes = np.abs(values / few)
        noise = max(float(np.quantile(sizes, ONE_DEVIATION)), LEAST_NOISE * sizes.mean(), ROUNDING)
        winsorised = values.clip(-2 * noise, 2 * noise)
        correlation = winsorised[1:] @ winsorised[:-1] / (winsorised @ winsorised + TINY)
        kept = float(np.clip(correlation, 0, MOST_CORRELATED))
        return cls(day, keys, values, noise * few, (1 + kept) / (1 - kept))

    def fit(self, rows: Bools) -> DateEffects:
        left, keys, weights = self.values[rows], self.keys[rows], self.noise[rows] ** -2.0
        found: dict[int, float] = {}
        for factor in _FACTORS:
            if factor.column == EASTER:  # after the holidays themselves, and before the fixed dates
                found |= self._around_feasts(left, keys, weights, self.day[rows])
            own = keys[:, factor.column]
            if not own.any():
                continue
            cycle = {DAY_OF_MONTH: 31, DAY_OF_YEAR: 366}.get(factor.column)
            levels = np.arange(1, cycle + 1) if cycle else np.unique(own[own > 0])
            at, which = own > 0, np.searchsorted(levels, own[own > 0])
            estimate = self._clearest_runs if factor.whole else self._shrunk_means
            effects = estimate(factor, which, len(levels), left[at], weights[at])
            left[at] -= effects[which]
            for index in np.flatnonzero(effects):
                key = int(DateEffects.key(factor.column, levels[index]))
                found[key] = found.get(key, 0.0) + effects[index]
        order = sorted(found)
        return DateEffects(np.array(order, np.int64), np.array([found[key] for key in order]))

    def _around_feasts(
        self, left: Floats, keys: Ints, weights: Floats, day: Ints
    ) -> dict[int, float]:
        """The effects of runs of days that move with a feast, which are taken from `left`.

        A run must have come in two years, and fit better than any run of fixed dates near it.
        """
        found: dict[int, float] = {}
        for column in (BEFORE_FEAST, AFTER_FEAST):
            feasts, distances = np.divmod(keys[:, column], FEAST_DAYS)
            for feast in np.unique(feasts[feasts > 0]).tolist():
                own = np.flatnonzero(feasts == feast)
                years = np.append(0, np.diff(day[own]) > FEAST_DAYS).cumsum()
                dates = (keys[own, DAY_OF_YEAR] - keys[own[0], DAY_OF_YEAR] + 183) % 366
                for _ in range(FEAST_RUNS if years[-1] else 0):
                    first, last, t = self._clearest_run(distances[own], left[own], weights[own])
                    if t < FEAST_THRESHOLD:
                        break
                    inside = (first <= distances[own]) & (distances[own] <= last)
                    means = np.bincount(years, left[own] * inside) / np.bincount(
                        years, inside
                    ).clip(1)
                    effect = float(np.average(left[own][inside], weights=weights[own][inside]))
                    fixed = self._clearest_run(dates - dates.min(), left[own], weights[own])[2]
                    if t < fixed or (means / effect > RECURS).sum() < 2:
                        break
                    left[own[inside]] -= effect
                    for distance in range(first, last + 1):
                        key = int(DateEffects.key(column, feast * FEAST_DAYS + distance))
                        found[key] = found.get(key, 0.0) + effect
        return found

    def _clearest_run(
        self, places: Ints, values: Floats, weights: Floats
    ) -> tuple[int, int, float]:
        """The first and last place of the run whose mean lies most standard errors from zero."""
        sums, counts = (
            np.append(0, np.bincount(places, w).cumsum()) for w in (weights * values, weights)
        )
        lengths = np.arange(len(sums)) - np.arange(len(sums))[:, None]
        variances = (counts - counts[:, None]).clip(0) * np.minimum(lengths, self.memory)
        t = np.abs(sums - sums[:, None]) / np.sqrt(np.where(variances > 0, variances, np.inf))
        first, stop = np.unravel_index(t.argmax(), t.shape)
        return int(first), int(stop) - 1, float(t.max())

    def _clearest_runs(
        self, factor: _Factor, which: Ints, size: int, values: Floats, weights: Floats
    ) -> Floats:
        effects, around = np.zeros(size), np.arange(factor.width) - factor.width // 2
        for _ in range(MOST_RUNS):
            mean, t = self._means(factor, which, size, values - effects[which], weights)
            if t[best := t.argmax()] < factor.threshold:
                break
            effects[(best + around) % size] += mean[best]
        return effects

    def _shrunk_means(
        self, factor: _Factor, which: Ints, size: int, values: Floats, weights: Floats
    ) -> Floats:
        """In the firm form, which leaves a clear effect less bias than the plain garrote does."""
        mean, t = self._means(factor, which, size, values, weights)
        return np.asarray(mean * (1 - (factor.threshold / t.clip(factor.threshold)) ** 4))

    def _means(
        self, factor: _Factor, which: Ints, size: int, values: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The mean about each key, and its distance from zero in standard errors."""

        def summed(each: Floats) -> Floats:
            sums = np.bincount(which, each, size).astype(np.float64)
            return scipy.ndimage.convolve1d(sums, np.ones(factor.width), mode="wrap")

        count, weight = summed(np.ones(len(values))), summed(weights).clip(TINY)
        mean = summed(weights * values) / weight
        # Years that disagree, as when a feast has moved, are their own measure of the noise.
        scatter = (summed(weights * values**2) - weight * mean**2) / (count - 1).clip(1)
        variance = np.maximum(scatter, 1) / weight * min(self.memory, factor.width)
        return mean, np.abs(mean) / np.sqrt(variance) * (count >= factor.width / 2)


def _unexplained(panel: Panel, encoding: Encoding) -> tuple[Floats, Floats]:
    """For each date, the sum and the count over series of what is left about a slow level."""
    geometry, depths = encoding.geometry, panel.ends - panel.starts[:-1]
    unit = math.lcm(geometry.block, geometry.week)
    window = math.ceil(depths.max() / unit) * unit
    whole = replace(encoding, geometry=replace(geometry, window=window))
    rows, n_series = whole.encode(panel), len(depths)
    rows.columns[-N_EFFECTS - 1 :] = 0
    origins = Origins(np.arange(n_series), panel.ends, depths, depths > 0, 0 * depths)
    total, count = np.zeros((2, len(panel.dates.day)))
    size, cycles = max(VALUES_AT_ONCE // window, 1), window // geometry.season
    for first in range(0, n_series, size):
        some = origins[first : first + size]
        past = Decomposition.before(some, rows, whole)
        left = past.plain - moving_mean(past.plain, past.seen, min(geometry.window // 2, window))
        # A day of the week on which a series is always closed can show no effect.
        zeros = phase_means((past.y == 0).astype(np.float32), past.seen, geometry.season, cycles)
        used = (past.seen > 0) & np.tile(zeros[:, 0] < MOSTLY_ZERO, cycles)
        date = panel.date[(some.row[:, None] + np.arange(-window, 0))[used]]
        total += np.bincount(date, left[used], len(total))
        count += np.bincount(date, minlength=len(count))
    return total, count
