"""Finding the periods that a series repeats with.

A season is a pattern fixed to the clock. A cycle that drifts, such as the sunspots', is not one:
it belongs to the lags. So a period must explain what a short autoregression, a line and the
drivers leave over, by an F test on one mean for each phase.
"""

import numpy as np
from scipy import special

from quorumcast.arrays import Floats
from quorumcast.fitting.prepare.training_set import TrainingSet

CUSTOMARY = (4, 7, 12, 24, 48, 52, 168, 336)
MOST_SEASONS = 3
MOST_ROWS = 20_000
# The p-value needed by a period that the calendar suggests, a customary one, and any other.
HINTED, USUAL, UNUSUAL = 0.1, 1e-3, 1e-8
UNUSUAL_SHARE = 0.5  # of the detrended variance, which any other period must also explain


def fits(season: int, rows: int) -> bool:
    """Whether `rows` hold two full cycles of changes."""
    return rows > 2 * season


def find_seasons(training: TrainingSet, hints: tuple[int, ...]) -> tuple[int, ...]:
    """From the first target of the longest record. A controlled plant has only hinted seasons."""
    values = training.longest()[-MOST_ROWS:]
    varies = np.ptp(values, axis=0) > 0
    if len(values) < 12 or not varies[0]:
        return ()
    values = values[:, varies]
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    drivers = values[:, 1:] if training.roles.drivers else values[:, :0]
    table = _regression_table(values[:, 0], drivers)
    found: list[int] = []

    def accept(periods: dict[int, float]) -> bool:
        nonlocal table
        tests = {m: _f_test(table, m, found) for m in periods if fits(m, len(values)) and m > 1}
        passed = [m for m, (_, p) in tests.items() if p < periods[m]]
        if passed:
            found.append(max(passed, key=lambda m: tests[m][0]))
            table = less_phase_means(table, found[-1])
        return bool(passed)

    for hint in sorted(hints):
        accept({hint: UNUSUAL if drivers.size else USUAL if found or hint > 52 else HINTED})
    if training.roles.controls or (found and len(values) < 30 * max(found)):
        return tuple(found)
    periods = {m: UNUSUAL for m in _peaks(values[:, 0]) if _share(values[:, 0], m) > UNUSUAL_SHARE}
    for period in CUSTOMARY:
        if fits(period, len(values)) and _share(values[:, 0], period) > UNUSUAL_SHARE / 3:
            periods[period] = UNUSUAL if drivers.size else USUAL
    # An output that repeats because its excitation does has no season of its own.
    periods = {m: p for m, p in periods.items() if all(_share(x, m) < 0.95 for x in drivers.T)}
    while len(found) < MOST_SEASONS and accept(periods):
        periods = {m: UNUSUAL for m in periods if all(known % m for known in found)}
    # A short divisor of a season is only one of its harmonics.
    return tuple(
        sorted(
            m for m in found if m in hints or not any(k % m == 0 and 1 < k / m < 5 for k in found)
        )
    )


def _regression_table(target: Floats, drivers: Floats) -> Floats:
    """Rows of the target's lags, the drivers' lags and time, with the target last."""
    order = int(min(max(len(target) // 30, min(len(target) // 16, 3), 1), 8))
    rows = np.arange(order, len(target))
    driver_order = min(order, len(rows) // (8 * max(drivers.shape[1], 1)))
    columns = [target[rows - lag] for lag in range(1, order + 1)]
    columns += [column[rows - lag] for column in drivers.T for lag in range(driver_order + 1)]
    return less_phase_means(np.array([*columns, rows / len(rows), target[rows]]), 1)


def less_phase_means(table: Floats, period: int) -> Floats:
    rows = table.shape[1]
    padded = np.zeros((len(table), -(-rows // period) * period))
    padded[:, :rows] = table
    phase = np.arange(rows) % period
    means = padded.reshape(len(table), -1, period).sum(axis=1) / np.maximum(
        np.bincount(phase, minlength=period), 1
    )
    return np.asarray(table - means[:, phase])


def _residual(table: Floats) -> float:
    gram = table @ table.T + 1e-9 * table.shape[1] * np.eye(len(table))
    return float(np.linalg.cholesky(gram)[-1, -1] ** 2)


def _f_test(table: Floats, period: int, found: list[int]) -> tuple[float, float]:
    added = period - max([1, *(known for known in found if period % known == 0)])
    freedom = table.shape[1] - len(table) - period
    if freedom < 2 or added < 1:
        return 0.0, 1.0
    gain = _residual(table) / _residual(less_phase_means(table, period)) - 1
    statistic = max(gain, 0) * freedom / added
    return statistic, float(special.fdtrc(added, freedom, statistic))


def _share(series: Floats, period: int) -> float:
    """The share of the variance about a moving average that a fixed profile explains."""
    sums = series.cumsum()
    local = (
        series[period // 2 + 1 :][: len(series) - period]
        - (sums[period:] - sums[:-period]) / period
    )
    freedom = len(local) - period
    if freedom < 1 or local.var() < 1e-18:
        return 0.0
    left = less_phase_means(local[None], period).var() * len(local) / freedom
    return float(1 - left / local.var())


def _peaks(series: Floats) -> set[int]:
    """The lags of the highest autocorrelation peaks, of the series and of its changes."""
    line = np.linspace(-1, 1, len(series))
    peaks: set[int] = set()
    for signal in (series - line * (line @ series) / (line @ line), np.diff(series)):
        power = np.abs(np.fft.rfft(signal - signal.mean(), 2 * len(signal))) ** 2
        correlation = np.fft.irfft(power)[: len(signal) // 3 + 2]
        inner = correlation[2:-1]
        lags = 2 + np.flatnonzero((inner > correlation[1:-2]) & (inner >= correlation[3:]))
        peaks.update(lags[np.argsort(-correlation[lags])[:8]].tolist())
    return peaks
