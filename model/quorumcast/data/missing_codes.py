"""Numbers that stand for a missing value, such as −99.99, −9999 or a converter's −32768.

Only numbers that are known as codes are ever taken for one, and only where they stand apart.
"""

import numpy as np

from quorumcast.basics.arrays import Bools, Floats

_NINES = {float(f"{'9' * whole}.{'9' * part}") for whole in range(2, 10) for part in range(5)}
_WORD_LIMITS = {2.0**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)}
_HIGH = {code for code in _NINES if code >= 999} | _WORD_LIMITS
_LOW = {-code for code in _NINES | _WORD_LIMITS | {777, 888, 7777, 8888}}
# These are also ordinary values, so they need more evidence.
_SMALL = {-1.0, -9.0, -9.9, -9.99}
_SENSORS = {-127.0, -200.0, -273.15}
_LOWEST_OUTAGE = -99  # No value above this is a code, but for the small ones.
_SURE_LOW_CODE = -999  # A known code this low needs no ordinary values to stand apart from.
_FLOAT_LIMIT = 1e30  # Loggers write the largest float that they have, such as 3.4e38.
# Fewer distinct values may be the settings of a switch, among which nothing stands apart.
_FEWEST_LEVELS = 10
# A high code is this many times the largest other value: less if it occurs repeatedly.
_HIGH_FACTOR_REPEATED, _HIGH_FACTOR_ONCE = 5, 20
# A low code that occurs once lies this many ranges of the other values below them.
_LOW_RANGES_ONCE = 3
# A small code is reached by leaps of this many ordinary steps.
_LEAP_STEPS = 3
_SENSOR_RANGES = 2  # A failed sensor's value lies this many ranges of the others below them.

_HIGH_CODES, _SMALL_CODES = np.array(list(_HIGH)), np.array(list(_SMALL))


def may_hold_code(lows: Floats, highs: Floats) -> Bools:
    """Screen series by their extremes: where this is false, `missing_code` finds nothing."""
    high = np.isin(highs, _HIGH_CODES) | (highs >= _FLOAT_LIMIT)
    return np.asarray(high | (lows <= _LOWEST_OUTAGE) | np.isin(lows, _SMALL_CODES))


def missing_code(values: Floats, low: float, high: float, past: Floats | None) -> float | None:
    """The lowest or highest of `values`, if it is a code among them and any that came before."""
    suspect_low = low <= _LOWEST_OUTAGE or low in _SMALL
    suspect_high = high in _HIGH or high >= _FLOAT_LIMIT
    if past is not None and (suspect_low or suspect_high):
        values = np.concatenate([past, values])
    if suspect_low and _is_low_code(values, low):
        return low
    if suspect_high:
        rest = _without_codes(values, high)
        repeated = np.count_nonzero(values == high) > 1
        times = _HIGH_FACTOR_REPEATED if repeated else _HIGH_FACTOR_ONCE
        if _is_varied(rest) and high > times * np.abs(rest).max():
            return high
    return None


def _without_codes(values: Floats, code: float) -> Floats:
    """The other values, but for a second code at the other extreme."""
    rest = values[np.abs(values - code) > 0]
    if len(rest) and (far := rest.max() if code < 0 else rest.min()) in _HIGH | _LOW:
        rest = rest[rest != far] if (rest != far).any() else rest
    return rest


def _is_varied(values: Floats) -> bool:
    return len(np.unique(values)) >= _FEWEST_LEVELS


def _is_low_code(values: Floats, low: float) -> bool:
    coded, rest = values == low, _without_codes(values, low)
    if not len(rest):
        return low <= _SURE_LOW_CODE and low in _LOW
    gap, spread, count = rest.min() - low, np.ptp(rest), np.count_nonzero(coded)
    if low in _LOW or low <= -_FLOAT_LIMIT:
        far = gap > (spread if count > 1 else _LOW_RANGES_ONCE * spread) or (
            count > 1 and rest.min() >= 0
        )
        return bool(far or (rest.min() in _LOW and low <= _SURE_LOW_CODE))
    if count < 2 or not _is_varied(rest):
        return False
    if low in _SMALL:
        # A count that dips to -1 gets there by ordinary steps.
        leaps = np.abs(np.diff(values))[coded[1:] != coded[:-1]]
        step = max(1.0, float(np.mean(np.abs(np.diff(rest)))))
        leaps = leaps[~np.isnan(leaps)]
        return bool(rest.min() >= 0 and leaps.sum() > _LEAP_STEPS * step * len(leaps))
    # A failed sensor stays failed for a while. A fee or a refund of a round amount stands alone.
    in_runs = 2 * np.count_nonzero(coded[1:] & coded[:-1]) >= count
    return bool(gap > _SENSOR_RANGES * spread and (low in _SENSORS or (low % 100 == 0 and in_runs)))
