"""Polynomials in the delay q⁻¹, as arrays from the constant term on.

On a plant that is sampled fast, neighbouring lags are nearly the same signal. So regressions run
on repeated differences, which span the same space and stay apart.
"""

from functools import cache
from math import comb

import numpy as np

from quorumcast.basics.arrays import TINY, Floats

ONE = np.ones(1)
SLOWEST = 0.9999  # No root of a stable polynomial may be larger than this.
RIDGE = 1e-11  # This keeps a regression solvable when two of its scaled terms are the same.


def filtered(numerator: Floats, denominator: Floats, signal: Floats, axis: int = -1) -> Floats:
    """Pass a signal through the filter numerator / denominator, from rest."""
    from scipy.signal import lfilter

    # A second term keeps SciPy on its compiled path.
    padded = denominator if len(denominator) > 1 else np.append(denominator, 0)
    return np.asarray(lfilter(numerator, padded, signal, axis=axis))


def delayed(signal: Floats) -> Floats:
    """Delay a signal by one row, along its last axis."""
    later = np.zeros_like(signal)
    later[..., 1:] = signal[..., :-1]
    return later


def differences(signal: Floats, count: int) -> Floats:
    """Apply (1 − q⁻¹)ᵏ to each signal (…, n_rows), for each k below `count`.

    The result is (n_signals × count, n_rows).
    """
    result = np.empty((*signal.shape[:-1], count, signal.shape[-1]))
    for order in range(count):
        result[..., order, :] = signal
        if order:
            signal = result[..., order, :]
            signal[..., 1:] -= result[..., order - 1, :-1]
    return result.reshape(-1, signal.shape[-1])


@cache
def of_differences(count: int) -> Floats:
    """Return the matrix that turns coefficients of `differences` into coefficients of lags.

    Its row k is the polynomial (1 − q⁻¹)ᵏ.
    """
    terms = [(-1.0) ** lag * comb(order, lag) for order in range(count) for lag in range(count)]
    return np.reshape(terms, (count, count))


def radius(polynomial: Floats) -> float:
    """Return the modulus of a polynomial's largest root."""
    return float(np.abs(np.roots(polynomial)).max(initial=0))


def stabilised(polynomial: Floats, limit: float = SLOWEST) -> Floats:
    """Mirror a monic polynomial's roots into the unit circle, and keep them within `limit`."""
    if _is_within(polynomial.tolist(), limit):
        return polynomial
    roots = np.roots(polynomial)
    sizes = np.abs(roots) + TINY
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


def regress(design: Floats, target: Floats, ridge: float = RIDGE) -> Floats:
    """Solve least squares for `design` (n_terms, n_rows), whose terms may differ widely in size."""
    moments = design @ design.T
    sizes = np.sqrt(moments.diagonal()) + TINY**0.5
    scaled = moments / sizes / sizes[:, None] + ridge * np.eye(len(sizes))
    return np.asarray(np.linalg.solve(scaled, (target @ design.T / sizes).T).T / sizes)
