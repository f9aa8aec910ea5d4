"""Causal linear filters as impulse responses and matrices.

Each filter has constants of its own, which `scipy.signal.lfilter` cannot take in one call.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas

from quorumcast.basics.arrays import Floats

LONGEST_BY_MATRIX = 24  # up to this period, a product is ten times as quick as a transform
NEGLIGIBLE = 1e-20  # what decays below it is dropped, as subnormal numbers are very slow


def impulse_response(zeros: Floats, poles: Floats, periods: tuple[int, ...], length: int) -> Floats:
    """Of Π (1 − a·Bᵏ) / (1 − b·Bᵏ), for zeros and poles (…, n_factors)."""
    shape, factors = zeros.shape[:-1], len(periods)
    response = np.zeros((zeros.size // factors, length))
    response[:, 0] = 1
    by_factor = zeros.reshape(-1, factors).T, poles.reshape(-1, factors).T
    for zero, pole, period in zip(*by_factor, periods, strict=True):
        if np.count_nonzero(zero):
            response[:, period:] -= zero[:, None] * response[:, :-period]
        if len(some := np.flatnonzero(pole)):
            response[some] = _feed_back(response[some], pole[some], period)
    return response.reshape(*shape, length)


def _feed_back(series: Floats, pole: Floats, period: int) -> Floats:
    """y[t] = x[t] + b·y[t − k]. All filters' phases, end to end, are one bidiagonal system."""
    count, length = series.shape
    cycles = -(-length // period)
    padded = np.zeros((count, cycles * period))
    padded[:, :length] = series
    chains = padded.reshape(count, cycles, period).mT
    band = np.zeros((*chains.shape, 2))
    band[:, :, :-1, 1] = -pole[:, None, None]
    solved: Floats = blas.dtbsv(1, band.reshape(-1, 2).T, chains.ravel(), lower=1, diag=1)
    solved[np.abs(solved) < NEGLIGIBLE] = 0
    return solved.reshape(chains.shape).mT.reshape(count, -1)[:, :length]


def profile_filter(gains: Floats, period: int) -> Callable[[Floats], Floats]:
    """g / (1 − B): from changes (…, n_origins, period) to a profile whose mean is zero.

    gains: (…, n_harmonics), the share of each harmonic that is kept
    """
    if period > LONGEST_BY_MATRIX:
        return partial(_by_transform, gains[..., None, :], period)
    matrices: Floats = (gains @ _by_harmonic(period)).reshape(*gains.shape[:-1], period, period)
    return matrices.__rmatmul__


@cache
def _by_harmonic(period: int) -> Floats:
    alone = np.eye(period // 2 + 1)[:, None]
    return _by_transform(alone, period, np.eye(period)).reshape(len(alone), -1)


def _by_transform(gains: Floats, period: int, changes: Floats) -> Floats:
    difference = 1 - np.exp(-2j * np.pi / period * np.arange(period // 2 + 1))
    difference[0] = np.inf
    return np.fft.irfft(np.fft.rfft(changes) * (gains / difference), period)


def hankel(series: NDArray[Any], rows: int, columns: int) -> NDArray[Any]:
    """A view with […, i, j] = series[…, i + j]."""
    series = np.ascontiguousarray(series)
    shape, strides = (*series.shape[:-1], rows, columns), (*series.strides, series.itemsize)
    return np.ndarray(shape, series.dtype, series, 0, strides)


def toeplitz(series: NDArray[Any]) -> NDArray[Any]:
    """[…, i, j] = series[…, j − i], and zero for j < i: multiplying by it applies the filter."""
    length = series.shape[-1]
    padded = np.zeros((*series.shape[:-1], 2 * length - 1), dtype=series.dtype)
    padded[..., length - 1 :] = series
    return np.ascontiguousarray(hankel(padded, length, length)[..., ::-1, :])
