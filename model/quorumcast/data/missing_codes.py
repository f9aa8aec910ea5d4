"""Numbers that stand for a missing value, such as −99.99 or −9999."""

import numpy as np

from quorumcast.arrays import Bools, Floats

_NINES = {float(f"{'9' * whole}.{'9' * part}") for whole in range(2, 10) for part in range(5)}
_HIGH_NINES = [code for code in _NINES if code >= 999]


def may_be_code(values: Floats) -> Bools:
    """A quick screen: `missing_code` finds nothing in a column where this is false throughout."""
    return (values <= -99) | np.isin(values, _HIGH_NINES)


def missing_code(values: Floats, low: float, high: float) -> float | None:
    """The lowest or highest of `values`, if it is far enough from the rest to be a code."""
    suspect = low <= -99 and (-low in _NINES or np.count_nonzero(values == low) >= 3)
    if suspect and _is_low_code(values, low):
        return low
    if high >= 999 and high in _NINES:
        rest = np.unique(np.abs(values[np.abs(values - high) > 0]))
        if len(rest) >= 10 and high > 5 * rest[-1] and np.count_nonzero(values == high) >= 2:
            return high
    return None


def _is_low_code(values: Floats, low: float) -> bool:
    rest = values[np.abs(values - low) > 0]
    if not len(rest):
        return low <= -999 and -low in _NINES
    gap, spread = rest.min() - low, np.ptp(rest)
    if -low not in _NINES:
        return bool(gap > 5 * spread and len(np.unique(rest)) >= 10)
    if np.count_nonzero(values == low) == 1:
        return bool(gap > 3 * spread)
    return bool(gap > spread or rest.min() >= 0)
