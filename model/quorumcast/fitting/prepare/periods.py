"""How much of each series in a batch repeats with a given period."""

import numpy as np

from quorumcast.basics.arrays import TINY, Bools, Floats, Ints, mean_and_variance
from quorumcast.committee.batch import pick

PEAKS = 8  # of the autocorrelation, that are looked into
RIDGE = 1e-9  # for each row, so that collinear columns can be regressed on


def less_phase_means(table: Floats, mask: Bools, periods: Ints | int) -> Floats:
    """Take each phase's mean from `table` (n_series, n_columns, n_rows), where `mask` is true.

    mask: (n_series, n_rows). periods: one for all, or one for each series. The rest becomes zero.
    """
    count, columns, rows = table.shape
    phase, longest = np.arange(rows) % np.reshape(periods, (-1, 1)), int(np.max(periods))
    cells = longest * np.arange(count * columns).reshape(count, columns, 1) + phase[:, None]
    sums = np.bincount(cells.ravel(), (table * mask[:, None]).ravel(), count * columns * longest)
    seen = np.bincount((longest * np.arange(count)[:, None] + phase)[mask], None, count * longest)
    means = sums.reshape(count, columns, longest) / np.maximum(seen, 1).reshape(count, 1, longest)
    return np.asarray((table - means.take(cells)) * mask[:, None])


def residual(table: Floats) -> Floats:
    """For each series, the sum of squares that the last column keeps, regressed on the others."""
    gram = table @ table.mT + RIDGE * table.shape[2] * np.eye(table.shape[1])
    return np.asarray(np.linalg.cholesky(gram)[:, -1, -1] ** 2)


def profile_share(series: Floats, present: Bools, periods: Ints) -> Floats:
    """The share of the variance about a moving average that a fixed profile explains."""
    rows, periods = np.arange(series.shape[1]), periods[:, None]
    whole = present & (rows + periods <= rows[-1])
    sums = series.cumsum(axis=1)
    mean = (pick(sums, np.minimum(rows + periods, rows[-1])) - sums) / periods
    local = pick(series, np.minimum(rows + periods // 2 + 1, rows[-1])) - mean
    variance = mean_and_variance(local, whole)[1]
    left = less_phase_means(local[:, None], whole, periods[:, 0])[:, 0]
    freedom = whole.sum(axis=1) - periods[:, 0]
    share = 1 - np.vecdot(left, left) / np.maximum(freedom, 1) / (variance + TINY)
    return np.where((freedom < 1) | (variance < 1e-18), 0, share)


def two_cycle_share(series: Floats, period: int) -> float:
    """The share of the changes' variance that the last two cycles of one series have in common."""
    changes = np.diff(series[-2 * period :].reshape(2, period))
    changes -= changes.mean()
    return float(2 * changes[0] @ changes[1] / ((changes**2).sum() + TINY))


def peak_lags(series: Floats, present: Bools) -> Ints:
    """The lags of the highest autocorrelation peaks, of each series and of its changes.

    (n_series, 2 × PEAKS), with zero where there are fewer.
    """
    width = series.shape[1]
    line = less_phase_means(
        np.broadcast_to(np.arange(1.0 * width), series[:, None].shape), present, 1
    )[:, 0]
    detrended = series - line * (np.vecdot(line, series) / np.vecdot(line, line))[:, None]
    changes = np.diff(series, axis=1, append=0)[:, None]
    changes = less_phase_means(changes, present & (np.arange(width) < width - 1), 1)[:, 0]
    power = np.abs(np.fft.rfft(np.stack([detrended, changes], axis=1), 2 * width)) ** 2
    correlation = np.fft.irfft(power)[..., : width // 3 + 2]
    inner = correlation[..., 2:-1]
    peak = (inner > correlation[..., 1:-2]) & (inner >= correlation[..., 3:])
    peak &= np.arange(2, 2 + inner.shape[2]) <= present.sum(axis=1)[:, None, None] // 3
    best = np.argsort(np.where(peak, -inner, np.inf), axis=2, kind="stable")[..., :PEAKS]
    return np.asarray(
        ((2 + best) * np.take_along_axis(peak, best, axis=2)).reshape(len(series), -1)
    )
