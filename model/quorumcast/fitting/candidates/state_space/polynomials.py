"""Polynomials in the delay q⁻¹, as arrays from the constant term on.

On a plant that is sampled fast, neighbouring lags are nearly the same signal. So regressions run
on repeated differences, which span the same space and stay apart.
"""

from functools import cache
from math import comb

import numpy as np

from quorumcast.basics.arrays import Floats

ONE = np.ones(1)
SLOWEST = 0.9999  # the largest root of a stable polynomial


def filtered(numerator: Floats, denominator: Floats, signal: Floats, axis: int = -1) -> Floats:
    from scipy.signal import lfilter

    # A second term keeps SciPy on its compiled path.
    padded = denominator if len(denominator) > 1 else np.append(denominator, 0)
    return np.asarray(lfilter(numerator, padded, signal, axis=axis))


def delayed(signal: Floats) -> Floats:
    """One row later, along the last axis."""
    later = np.zeros_like(signal)
    later[..., 1:] = signal[..., :-1]
    return later


def differences(signal: Floats, count: int) -> Floats:
    """(1 − q⁻¹)ᵏ of each signal (…, n_rows), for k below `count`: (n_signals × count, n_rows)."""
    result = np.empty((*signal.shape[:-1], count, signal.shape[-1]))
    for order in range(count):
        result[..., order, :] = signal
        if order:
            signal = result[..., order, :]
            signal[..., 1:] -= result[..., order - 1, :-1]
    return result.reshape(-1, signal.shape[-1])


@cache
def of_differences(count: int) -> Floats:
    """Row k is (1 − q⁻¹)ᵏ: coefficients of `differences` times this are those of lags."""
    terms = [(-1.0) ** lag * comb(order, lag) for order in range(count) for lag in range(count)]
    return np.reshape(terms, (count, count))


def radius(polynomial: Floats) -> float:
    """The modulus of the largest root."""
    return float(np.abs(np.roots(polynomial)).max(initial=0))


def stabilised(polynomial: Floats, limit: float = SLOWEST) -> Floats:
    """A monic polynomial with its roots mirrored into the unit circle, and kept within `limit`."""
    if _is_within(polynomial.tolist(), limit):
        return polynomial
    roots = np.roots(polynomial)
    sizes = np.abs(roots) + 1e-300
    if sizes.max() <= limit:
        return polynomial
    return np.asarray(np.poly(roots / sizes * np.minimum(np.minimum(sizes, 1 / sizes), limit)).real)


def _is_within(polynomial: list[float], limit: float) -> bool:
    """Whether all roots are smaller than `limit`, by the Schur–Cohn recursion."""
    terms = [own / limit**power for power, own in enumerate(polynomial)]
    while len(terms) > 1:
        reflection = terms[-1] / terms[0]
        if not abs(reflection) < 1:
            return False
        terms = [own - reflection * other for own, other in zip(terms, terms[:0:-1], strict=False)]
    return True


def regress(design: Floats, target: Floats, ridge: float = 1e-11) -> Floats:
    """Least squares for `design` (n_terms, n_rows), whose terms may differ widely in size."""
    moments = design @ design.T
    sizes = np.sqrt(moments.diagonal()) + 1e-150
    scaled = moments / sizes / sizes[:, None] + ridge * np.eye(len(sizes))
    return np.asarray(np.linalg.solve(scaled, (target @ design.T / sizes).T).T / sizes)
