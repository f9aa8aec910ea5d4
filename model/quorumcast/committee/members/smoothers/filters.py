"""Causal linear filters as impulse responses and matrices. The first axis runs over filters."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from scipy.linalg import blas, lapack

from quorumcast.arrays import Floats


def impulse_response(zeros: Floats, poles: Floats, periods: tuple[int, ...], length: int) -> Floats:
    """Of Π (1 − a·Bᵏ) / (1 − b·Bᵏ)."""
    response = np.zeros((len(zeros), length))
    response[:, 0] = 1
    for zero, pole, period in zip(zeros.T, poles.T, periods, strict=True):
        if np.count_nonzero(zero):
            response[:, period:] -= zero[:, None] * response[:, :-period]
        if np.count_nonzero(pole):
            response = _feed_back(response, pole, period)
    return response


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
    solved[np.abs(solved) < 1e-20] = 0  # subnormal numbers are very slow
    return solved.reshape(chains.shape).mT.reshape(count, -1)[:, :length]


def inverse_filter(responses: Floats) -> Floats:
    """The `toeplitz` matrices that undo filters whose impulse responses start with one."""
    matrices = toeplitz(responses)
    for matrix in matrices:
        lapack.dtrtri(matrix.T, lower=1, unitdiag=1, overwrite_c=1)
    return matrices


def profile_filter(gains: Floats, period: int) -> Callable[[Floats], Floats]:
    """g / (1 − B): from changes (n_filters, n_cycles, period) to a profile whose mean is zero.

    gains: (n_filters, n_harmonics), the share of each harmonic that is kept
    """
    if period > 24:
        return partial(_by_transform, gains[:, None], period)
    # For a short period, one product with the filter's matrix is ten times as quick.
    matrices: Floats = gains.dot(_by_harmonic(period)).reshape(-1, period, period)
    return matrices.__rmatmul__


@cache
def _by_harmonic(period: int) -> Floats:
    alone = np.eye(period // 2 + 1)[:, None]
    return _by_transform(alone, period, np.eye(period)).reshape(len(alone), -1)


def _by_transform(gains: Floats, period: int, changes: Floats) -> Floats:
    difference = 1 - np.exp(-2j * np.pi / period * np.arange(period // 2 + 1))
    difference[0] = np.inf
    return np.fft.irfft(np.fft.rfft(changes) * (gains / difference), period)


def hankel(series: Floats, rows: int, columns: int) -> Floats:
    """A view with [m, i, j] = series[m, i + j]."""
    series = np.ascontiguousarray(series)
    member, step = series.strides
    return np.ndarray((len(series), rows, columns), series.dtype, series, 0, (member, step, step))


def toeplitz(series: Floats) -> Floats:
    """[m, i, j] = series[m, j − i], and zero for j < i: multiplying by it applies the filter."""
    count, length = series.shape
    padded = np.zeros((count, 2 * length - 1), dtype=series.dtype)
    padded[:, length - 1 :] = series
    return np.ascontiguousarray(hankel(padded, length, length)[:, ::-1])
